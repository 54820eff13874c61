"""What the commands print."""

import json

import pytest
from click.testing import CliRunner
from support.heats import heat_of
from support.parts import network, resource, volume

from stoker.cli import main
from stoker.cli.options import Timeout


def test_the_json_of_show_list_output_and_events(sim):
    path = sim.template(
        {"volume": volume()},
        outputs={"id": {"value": {"get_resource": "volume"}}, "map": {"value": {"a": [1]}}},
    )
    applied = sim.apply(path, "--json").json()
    shown, volume_id = sim.show(), sim.all("volumes")[0]["id"]
    assert applied == shown
    assert (shown["name"], shown["status"], shown["status_reason"]) == (
        "web",
        "CREATE_COMPLETE",
        "",
    )
    assert shown["outputs"] == {"id": volume_id, "map": {"a": [1]}}
    row = {
        "path": "volume",
        "type": "OS::Cinder::Volume",
        "id": volume_id,
        "status": "CREATE_COMPLETE",
    }
    assert shown["resources"] == [row | {"status_reason": ""}]
    (listed,) = sim.stack("list", "--json").json()
    assert listed.items() <= shown.items()
    assert sim.show(shown["id"]) == shown

    assert sim.stack("output", "web", "id").out == f"{volume_id}\n"
    assert json.loads(sim.stack("output", "web", "map").out) == {"a": [1]}
    assert sim.stack("output", "web", "id", "--json").json() == volume_id
    assert "did you mean 'map'" in sim.stack("output", "web", "maps").expect(2).err

    assert sim.delete("--json").json()["status"] == "DELETE_COMPLETE"
    assert [(e["path"], e["status"]) for e in sim.stack("events", "web", "--json").json()] == [
        (path, f"{action}_{state}")
        for action in ("CREATE", "DELETE")
        for path, state in [
            ("", "IN_PROGRESS"),
            ("volume", "IN_PROGRESS"),
            ("volume", "COMPLETE"),
            ("", "COMPLETE"),
        ]
    ]


def test_a_delete_can_be_run_again_and_the_name_used_again(sim):
    first = sim.apply(network(), "--json").json()["id"]
    sim.delete()
    assert "already deleted" in sim.delete().out
    assert "already deleted" in sim.stack("forget", "web").expect(0).out
    assert "no longer exists" in sim.stack("show", "web").expect(2).err
    assert sim.apply(network(), "--json").json()["id"] != first


def test_with_no_terminal_a_delete_shows_what_and_needs_yes(sim):
    sim.apply({"volume": volume()})
    ran = sim.stack("delete", "web").expect(2)
    assert sim.ids()["volume"] in ran.err
    assert "--yes" in ran.err
    assert "nothing at 'volum' to keep (did you mean" in sim.delete("--keep", "volum", code=2).err
    assert (sim.census(), sim.show()["status"]) == ({"volumes": 1}, "CREATE_COMPLETE")


def test_forget_can_do_without_the_cloud(sim):
    sim.apply(network())
    start = len(sim.log())
    assert "markers were not removed" in sim.stack("forget", "web", "--force").expect(0).out
    assert (sim.log()[start:], sim.stack("list", "--json").json()) == ([], [])


def test_text_from_templates_and_strangers_cannot_steer_the_terminal(sim):
    evil = "\x1b[2J[bold]\x07"
    sim.apply(sim.template({evil: volume()}, outputs={evil: {"value": evil}}))
    sim.make("snapshots", volume_id=sim.ids()[evil], name=evil)
    printed = [sim.delete(code=3), sim.stack("show", "web"), sim.stack("events", "web")]
    for ran in printed:
        assert r"\x1b[2J[bold]\x07" in ran.text
        assert not {"\x1b", "\x07"} & set(ran.text)


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("90s", 90), ("2", 120), ("1.5h", 5400), ("1h30m", 5400), ("10 min", 600), ("2H", 7200)],
)
def test_a_timeout_is_read_as_people_write_it(typed, seconds):
    assert Timeout().convert(typed, None, None) == seconds


@pytest.mark.parametrize(
    ("typed", "cause"), [("0", "more than zero"), ("1:30", "hours or minutes"), ("-5", "like 90s")]
)
def test_a_bad_timeout_is_refused_with_its_cause(sim, typed, cause):
    assert cause in sim.apply(network(), "--timeout", typed, code=2).err
    assert sim.census() == {}


def test_the_summary_counts_in_the_words_of_the_plan(sim):
    def summary(size, cidr):
        subnet = network()["subnet"]
        subnet["properties"]["cidr"] = cidr
        stack = network() | {"subnet": subnet, "volume": volume(size=size)}
        return sim.apply(stack, "--yes").out.strip().partition("(")[2]

    assert summary(1, "10.1.0.0/24") == "3 created)."
    assert summary(2, "10.2.0.0/24") == "1 updated, 1 replaced, 1 unchanged)."


def test_a_failed_apply_does_not_advise_repeating_it_unchanged(sim):
    sim.fault("reject", method="POST", path="/networks$", status=400)
    printed = sim.apply(network(), code=1).out
    assert "(1 failed, 1 not started)" in printed
    assert "Fix the cause" in printed
    assert "same command" not in printed


@pytest.mark.parametrize(
    ("words", "ending"),
    [
        ([], "The project is empty."),
        (["cluster"], "Nothing of the cluster is left."),
        (["lease"], "Every host is in the free pool."),
        (["purge"], "tagged keep is left."),
    ],
)
def test_each_demo_bears_out_its_claims(monkeypatch, words, ending):
    monkeypatch.setattr("stoker.cli.simulated.SPEED", 1000)
    result = CliRunner().invoke(main, ["demo", *words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert result.stdout.rstrip().endswith(ending)


def test_forget_does_not_claim_to_have_deleted_anything(sim):
    sim.apply({"volume": volume(), "secret": resource("OS::Heat::RandomString")})
    headline = sim.stack("forget", "web").expect(0).out.splitlines()[0]
    assert headline.endswith("(1 forgotten, 1 kept).")


def test_a_calendar_has_one_end(sim):
    words = ["lease", "calendar", "--state", str(sim.state), "--end", "+2h"]
    sim.run(words).expect(0)
    assert "either --end or --for" in sim.run([*words, "--for", "7d"]).expect(2).err


def test_an_adoption_counts_its_resources(sim):
    heat_of(sim).create({"volume": volume()})
    assert "(1 resource)." in sim.stack("adopt", "web", "--from-heat").expect(0).out
