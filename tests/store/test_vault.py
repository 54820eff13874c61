"""Secrets are stored encrypted, under a key that is not in the database."""

import base64
import json
import os
import stat
from pathlib import Path

import pytest
from support.clusters import Fleet
from support.owners import stack, submit
from support.parts import attr, network, ref, resource, server, volume
from support.signals import URL, send, told_url

from stoker.base.errors import BadInput
from stoker.store.documents import Document, Documents
from stoker.store.store import Store

WORD = "a-hidden-word"
HIDDEN = {"word": {"type": "string", "hidden": True}}
SECRETS = {
    "random": resource("OS::Heat::RandomString"),
    "volume": volume(metadata={"word": {"get_param": "word"}, "made": attr("random", "value")}),
}


@pytest.fixture
def raw(sim):
    """It gives all the bytes of the state. A reader keeps every write ever made in the log."""
    with Store(str(sim.state)) as store, store.write(locks=False):
        store.outlines()
        yield lambda: b"".join(Path(f"{sim.state}{end}").read_bytes() for end in ("", "-wal"))


def assert_absent(stored, *secrets):
    for secret in secrets:
        assert len(secret) > 8 and secret.encode() not in stored


def key_of(sim):
    return Path(f"{sim.state}.key")


def apply_secrets(sim, **options):
    return sim.apply(sim.template(SECRETS, parameters=HIDDEN), word=WORD, **options)


def test_no_secret_of_a_stack_ever_reaches_the_disk(sim, raw):
    boot = [attr("handle", "curl_cli"), {"get_param": "word"}, attr("random", "value")]
    resources = network() | SECRETS
    resources |= {
        "key": resource("OS::Nova::KeyPair", name="a-plain-name", save_private_key=True),
        "handle": resource("OS::Heat::WaitConditionHandle"),
        "server": server(user_data={"list_join": [" ", boot]}, admin_pass="a-servers-password"),
        "wait": resource("OS::Heat::WaitCondition", handle=ref("handle"), timeout=100),
    }
    outputs = {
        "key": {"value": attr("key", "private_key")},
        "data": {"value": attr("wait", "data")},
    }
    template = sim.template(resources, parameters=HIDDEN, outputs=outputs)

    # The cloud quotes the secret in a refusal, which becomes an event and a status.
    refusal = {"status": 400, "headers": {"Content-Type": "application/json"}}
    reply = json.dumps({"badRequest": {"code": 400, "message": f"no {WORD} here"}})
    sim.fault("reject", method="POST", path="/servers$", times=1, reply=reply, **refusal)
    sim.apply(template, *URL, word=WORD, code=1)
    sim.later(30, lambda: send(sim, told_url(sim, "handle"), {"data": "a-signalled-word"}))
    shown = sim.apply(template, *URL, "--json", "--show-secrets", word=WORD).json()["outputs"]
    assert "a-signalled-word" in shown["data"]
    (held,) = sim.cloud.nova.servers.values()
    secrets = [
        *(WORD, "a-signalled-word", "a-servers-password", shown["key"].splitlines()[3]),
        *(sim.all("volumes")[0]["metadata"]["made"], told_url(sim, "handle").rpartition("/")[2]),
        held["user_data"][-40:],
    ]
    sim.apply(network(), "--yes")  # From here on, only its past has secrets.
    sim.delete()
    assert b"no ****** here" in raw()
    assert_absent(raw(), *secrets)


def test_nor_does_a_secret_that_is_a_stacks_only_one(sim, raw):
    resources = {"random": SECRETS["random"], "volume": volume(name=attr("random", "value"))}
    sim.apply(sim.template(resources, outputs={"it": {"value": ref("random")}}))
    made = sim.all("volumes")[0]["name"]
    sim.stack("check", "web").expect(0)
    sim.delete()
    assert_absent(raw(), made)


def test_nor_does_a_clusters_password_or_a_document(sim, raw):
    fleet = Fleet(sim)
    fleet.apply(1, {"admin_pass": "a-nodes-password"})
    fleet.apply(2, {"admin_pass": "a-nodes-password"})
    fleet.assert_deletes_whole()
    with Store(str(sim.state)) as store:
        documents = Documents(store, "authority")
        documents.save(Document("id", "authority", "p", "a-plain-name", 0, {"token": WORD}))
        assert documents.one(id="id").body == {"token": WORD}
    assert b"a-plain-name" in raw()
    assert_absent(raw(), "a-nodes-password", WORD)


def test_the_key_is_made_for_the_first_secret_and_for_its_user_alone(sim, raw):
    sim.apply(network(), name="plain")
    assert not key_of(sim).exists()
    apply_secrets(sim)
    assert stat.S_IMODE(key_of(sim).stat().st_mode) == 0o600
    key = key_of(sim).read_bytes().strip()
    assert key not in raw() and base64.b64decode(key) not in raw()


def test_where_the_key_is(location, tmp_path, monkeypatch):
    with Store(location) as store:
        sealed = store.vault.seal({"a": 1})
        usual = tmp_path / "config/stoker/key" if store.url else Path(f"{location}.key")
    monkeypatch.setenv("STOKER_KEY_FILE", str(usual.rename(tmp_path / "moved")))
    with Store(location) as store:
        assert store.vault.open(sealed) == {"a": 1}
        with pytest.raises(BadInput, match="cannot be decrypted"):
            store.vault.open(sealed[:-8] + "AAAAAAAA")
    assert not usual.exists()


def test_a_rollback_of_the_first_secret_lets_no_second_key_in(location, tmp_path, monkeypatch):
    owner = stack()
    owner.spec.secrets = [WORD]
    with Store(location) as store:
        with pytest.raises(ZeroDivisionError), store.write():
            store.vault.check()
            raise ZeroDivisionError
        submit(store, owner)
    monkeypatch.setenv("STOKER_KEY_FILE", str(tmp_path / "another-machines"))
    with Store(location) as store, pytest.raises(BadInput, match="cannot read the key"):
        store.vault.check()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read the key"),
        (b"half", "cannot read the key"),
        (base64.b64encode(os.urandom(32)), "is not the key"),
    ],
    ids=["missing", "cut short", "wrong"],
)
def test_without_the_right_key_what_needs_a_secret_is_refused_and_nothing_is_lost(
    sim, content, message
):
    apply_secrets(sim)
    file, before, start = key_of(sim), sim.all("volumes"), len(sim.log())
    key = file.read_bytes()
    file.write_bytes(content) if content else file.unlink()
    for ran in (
        apply_secrets(sim, code=2),
        apply_secrets(sim, code=2, name="second"),
        sim.stack("show", "web").expect(2),
        sim.run(sim.worker_words("--timeout", "1m")).expect(2),
    ):
        assert message in ran.err and file.name in ran.err and "STOKER_KEY_FILE" in ran.err
    assert (file.read_bytes() if file.exists() else None) == content
    assert sim.writes(start) == []

    file.write_bytes(key)
    assert [each["name"] for each in sim.stack("list", "--json").json()] == ["web"]
    apply_secrets(sim)
    assert sim.all("volumes") == before
    sim.delete()
    assert sim.census() == {}
