"""Whatever is written is accepted, or refused with a cause. `FUZZ=20` runs 20 times as many.

Each input follows from its test's name and its number alone, so a failure repeats.
"""

import copy
import json
import os
import random
import signal
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from fractions import Fraction
from pathlib import Path
from resource import RUSAGE_SELF, getrusage

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.heat_answers import cases
from support.parts import attr, group, ref, resource, server, value, volume
from support.worlds import TEMPLATES

from stoker.base import times
from stoker.base.errors import BadInput
from stoker.clusters.operations import read_profile
from stoker.drivers.registry import TYPES
from stoker.hot.bundle import Bundle
from stoker.hot.files import Files
from stoker.hot.functions import SPANS
from stoker.hot.versions import VERSIONS
from stoker.schema.properties import Prop
from stoker.services.blazar import filters
from stoker.services.senlin.policies import POLICIES, role
from stoker.services.senlin.profiles import PROFILES, single_things
from stoker.stacks import planner
from stoker.stacks.container_types import GROUPS

FUZZ = float(os.environ.get("FUZZ", "1"))
CPU_SECONDS, MOST_KILOBYTES = 10, 2**19  # For one input.
NOW = 1_800_000_000


class Hang(BaseException):
    pass


@contextmanager
def bounded():
    def give_up(*_):
        raise Hang

    before, handler = getrusage(RUSAGE_SELF).ru_maxrss, signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
    assert getrusage(RUSAGE_SELF).ru_maxrss - before < MOST_KILOBYTES


def refusal(read, *written):
    """Empty if it is accepted."""
    try:
        with bounded():
            read(*written)
    except BadInput as error:
        for each in getattr(error, "errors", [error]):
            assert getattr(each, "message", str(each)).strip(": ")
        return str(error)
    except BaseException as error:
        error.add_note(f"It was given {written!r:.5000}")
        raise
    return ""


def fuzz(count, make, read):
    seeds = (f"{make.__qualname__} {number}" for number in range(int(count * FUZZ)))
    refused = [bool(refusal(read, *make(random.Random(seed)))) for seed in seeds]
    assert not all(refused), "no input gets past the checks, so what follows them is not fuzzed"


# Mutations

SPLINTERS = [
    *(each.encode() for each in "{}[]:,-?#|>'\"%@`&*!\\\t\r\n\0\x1b\x85\u2028\ufeff\U0001f525"),
    *(b": ", b"- ", b"? ", b"\n---\n", b"\n...\n", b"%YAML 1.2\n---\n", b"%TAG ! x\n---\n"),
    *(b"\xff", b"\xc3", b"\xed\xa0\x80", b" &a ", b" *a ", b"<<: *a\n", b"<<: "),
]
SCALARS = [
    *("&a [*a]", "&a {<<: *a}", "{<<: [1]}", "{[a]: b}", "{~: a, 1.5: b, no: c}", "=", "<<", "~"),
    *("!!binary aGk=", "!!set {a}", "!!omap [a: 1]", "!x y", "!<%ff> y", "!!map a", "!!str {a: b}"),
    *(
        f"!!{tag} {text}"
        for tag in ("int", "float", "bool", "null")
        for text in ("''", "x", "-", "[]", "{=: 1}", "{=: {}}")
    ),
    *(".inf", ".nan", "1e999", "1.0e+999", "0x_", "0o7", "-0b1", "2001-13-45", "1:2:3", "1_0"),
    *("9" * 400, "9" * 5000, "0x" + "f" * 5000, "1" + ":59" * 3000, "1" + ":59" * 300 + ".5"),
    *(r'"\ud800"', r'"\U00110000"', r'"\0"', r'"\ud83d\ude00"', "x" * 2000),
    *("[" * depth + "]" * depth for depth in (90, 101, 2000)),
    "{a: " * 90 + "}" * 90,
]
ENCODINGS = ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252", "cp037")


def scramble(dice, text):
    lines = text.encode().splitlines(keepends=True)
    for _ in range(dice.choice([1, 1, 2, 4])):
        line = lines[n := dice.randrange(len(lines))]
        at, (key, _, rest) = dice.randint(0, len(line)), line.partition(b": ")
        scalar = dice.choice(SCALARS).encode()
        lines[n] = dice.choice(
            [
                line[:at] + dice.choice(SPLINTERS) + line[at:],
                line[:at] + dice.randbytes(1) + line[at + 1 :],
                line[:at] + line[at + dice.randint(1, 9) :],
                dice.choice([b"", line * 2, b" " + line, dice.choice(lines)]),
                key + b": &a " + rest,
                key[: -len(key.lstrip()) or None] + scalar + b": " + rest,
                *[key + b": " + scalar + b"\n"] * 3,
            ]
        )
    content = b"".join(lines)
    if dice.random() < 0.1:
        content = content.decode(errors="replace").encode(dice.choice(ENCODINGS), "replace")
    return content[: dice.randint(0, len(content))] if dice.random() < 0.05 else content


PLAIN = [
    *(None, True, False, 0, 1, -1, 2, 1.5, 2**63, 10**400, 1e308, [], {}, [[]], [None], [{}]),
    *("", " ", "0", "-1", "1e999", "nan", "²", "٣", "*", "/", ".", "a/b", "a,b", "é", "\0", "a\nb"),
    *("(", "a{99999999999}", "http://[", "10.0.0.0/24", "+999999999w", "9" * 5000, "%index%"),
    *("[1e999]", "[" * 600 + "]" * 600, "inner.yaml", "t.yaml", "resource.0", "resource.", "show"),
    *(r'"\ud800"', r'{"\ud800": "a"}'),
]
PARAMETERS = {"word": {"type": "string", "default": "é"}, "map": {"type": "json", "default": {}}}
LATE = {"late": resource("OS::Heat::TestResource"), "soon": value({"a": [1]})}
INDIRECT = [
    *({"get_param": name} for name in PARAMETERS),
    *(ref("late"), attr("late", "output"), attr("soon", "value"), attr("soon", "value", "a")),
]
FUNCTIONS = [*SPANS, "equals", "not", "and", "or"]
KEYS = [
    *("type", "properties", "metadata", "depends_on", "condition", "deletion_policy", "default"),
    *("update_policy", "external_id", "value", "hidden", "constraints", "template", "params"),
    *("for_each", "permutations", "expression", "data", "keys", "values", "resources", "name"),
]


def spots(tree):
    """Each part, as its container and its key there."""
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from spots(tree[key])


def anything(dice, own, depth=2):
    """`own` has the document's own parts, which are the likeliest to get past the first check."""
    sort = dice.randrange(8 if depth else 5)
    if sort < 5:
        return copy.deepcopy(dice.choice([PLAIN, PLAIN, PLAIN, own, INDIRECT][sort]))
    parts = [anything(dice, own, depth - 1) for _ in range(dice.randint(1, 3))]
    if sort == 5:
        return parts
    if sort == 6:
        return {dice.choice(KEYS): part for part in parts}
    return {dice.choice(FUNCTIONS): dice.choice([parts, parts[0]])}


def mutate(dice, tree):
    for _ in range(dice.choice([1, 1, 1, 2, 3])):
        if not (found := list(spots(tree))):
            return
        own = [part for holder, key in found for part in (key, holder[key])]
        holder, key = dice.choice(found)
        new, way = anything(dice, own), dice.randrange(10)
        if way == 0:
            del holder[key]
        elif way == 1 and isinstance(holder, dict):
            holder[new if isinstance(new, str) else "x"] = holder.pop(key)
        elif way == 2 and isinstance(holder, dict):
            holder[dice.choice(KEYS)] = new
        else:
            holder[key] = new


TEXTS = [
    *("a", "10.0.0.1", "10.0.0.0/24", "fa:16:3e:00:00:01", "a.b.", "http://a.test/", "now", "+1h"),
    *("physical:host", "vcpus>1", "NODE_STATUS_POLLING", "webhook", "OS::Heat::None"),
    *("senlin.policy.batch-1.0", "os.heat.stack-1.0", "%index%"),
]


def specimen(dice, prop):
    """A value that fits a declared property, so that new types are fuzzed as they come."""
    if prop.keys is not None:
        declared = ((name, each) for name, each in prop.keys.items() if isinstance(each, Prop))
        return {n: specimen(dice, p) for n, p in declared if p.required or dice.random() < 0.3}
    if prop.items:
        return [specimen(dice, prop.items) for _ in range(dice.randint(1, 2))]
    if prop.choices:
        return dice.choice(prop.choices)
    for each in dice.sample(options := [*TEXTS, 2, True, {"a": "b"}], len(options)):
        try:
            prop.read(each)
        except ValueError:
            continue
        return copy.deepcopy(each)
    return None


# Templates and environments

SAMPLES = {
    path.name: path.read_text()
    for path in (
        *sorted(TEMPLATES.glob("*.yaml")),
        Path(__file__).parents[1] / "support" / "variety.yaml",
    )
}
# Hundreds of members would only take time.
SAMPLES = {
    name: text.replace("default: 500", "default: 2").replace("default: 100", "default: 2")
    for name, text in SAMPLES.items()
}
ENVIRONMENT = """\
parameter_merge_strategies:
  default: overwrite
  list: merge
  json: deep_merge
parameters:
  list: [a, b]
  json: {k: [1], m: {n: text}}
parameter_defaults:
  flag: false
resource_registry:
  My::Inner: inner.yaml
  Our::*: OS::Heat::*
  resources:
    "gr*":
      "0":
        OS::Heat::Value: OS::Heat::None
"""
SURROUNDED = cases.template(
    attr("inner", "given"),
    parameters=cases.PARAMETERS,
    resources={
        "inner": resource("My::Inner", list={"get_param": "list"}),
        "value": resource("Our::Value", value={"get_param": "json"}),
        "group": cases.RESOURCES["group"],
    },
)
TREES = [cases.read(text) for text in SAMPLES.values()]


def as_text(written):
    return written if isinstance(written, str) else json.dumps(written, ensure_ascii=False)


OTHERS = SAMPLES | {name: as_text(each) for name, each in cases.FILES.items()}


def check(bundle):
    planner.validate(bundle, "stack")
    json.dumps(bundle.to_json(), allow_nan=False)  # The state has to keep it.


def validate(template, environments=(), files=None):
    named = {f"e{n}.yaml": each for n, each in enumerate(environments)}
    texts = {k: as_text(v) for k, v in {"t.yaml": template, **named, **(files or {})}.items()}
    check(Bundle.read("t.yaml", list(named), {}, Files(OTHERS | texts)))


def furnished(template):
    """With what `INDIRECT` refers to."""
    for section, more in {"parameters": PARAMETERS, "resources": LATE}.items():
        if isinstance(template.setdefault(section, {}), dict):
            template[section] = more | template[section]
    return template


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in OTHERS.items():
        Path(name).write_text(text)


def validate_bytes(template, environment):
    Path("t.yaml").write_bytes(template)
    Path("e.yaml").write_bytes(environment)
    check(Bundle.read("t.yaml", ["e.yaml"] * 2, {}))


def test_the_samples_are_valid_as_they_are():
    validate(SURROUNDED, [ENVIRONMENT] * 2)
    for name in SAMPLES.keys() - {"web-node.yaml"}:  # That one needs its parameters.
        validate(furnished(cases.read(SAMPLES[name])))


def test_scrambled_templates(folder):
    def make(dice):
        return scramble(dice, dice.choice(list(SAMPLES.values()))), b""

    fuzz(120, make, validate_bytes)


def test_scrambled_environments(folder):
    def make(dice):
        return as_text(SURROUNDED).encode(), scramble(dice, ENVIRONMENT)

    fuzz(50, make, validate_bytes)


def test_mutated_templates():
    def make(dice):
        mutate(dice, template := copy.deepcopy(dice.choice(TREES)))
        return [furnished(template)]

    fuzz(60, make, validate)


def test_mutated_questions_for_heat():
    """They use each function, constraint and group."""
    questions = list(cases.CASES.values())

    def make(dice):
        case = copy.deepcopy(dice.choice(questions))
        parts = [case.template, case.template.get("outputs"), case.environments]
        parts += [each for each in case.files.values() if dice.random() < 0.3]
        mutate(dice, dice.choice([part for part in parts if part]))
        if dice.random() < 0.1:
            case.template["heat_template_version"] = dice.choice(list(VERSIONS))
        return furnished(case.template), case.environments, case.files

    fuzz(200, make, validate)


def test_mutated_resources_of_each_type():
    declared = TYPES | GROUPS

    def make(dice):
        resources = {}
        for name in dice.choice(["a", "ab"]):
            sort = dice.choice(list(declared))
            properties = specimen(dice, Prop(keys=declared[sort].properties or {}))
            resources[name] = resource(sort, **properties)
        written = resources["a"].setdefault("properties", {})
        if "b" in resources and written:
            written[dice.choice(list(written))] = dice.choice([ref("b"), attr("b")])
        mutate(dice, written)
        asked = attr("a", dice.choice([*declared[resources["a"]["type"]].attributes, "show"]))
        return [furnished(cases.template([asked, ref("a")], resources=resources))]

    fuzz(250, make, validate)


def test_mutated_environments():
    def make(dice):
        environments = [cases.read(ENVIRONMENT) for _ in range(2)]
        mutate(dice, dice.choice(environments))
        return SURROUNDED, environments

    fuzz(30, make, validate)


MIME = """\
Content-Type: multipart/mixed; boundary=b

--b
Content-Type: text/cloud-config; charset=utf-8
Content-Transfer-Encoding: base64
Content-Disposition: attachment; filename*=utf-8''a%20b

aGk=
--b
Content-Type: text/x-shellscript

echo é
--b--
"""


def combining(text):
    parts = [{"type": "multipart", "config": text}]
    return holding(a=resource("OS::Heat::MultipartMime", parts=parts))


def holding(**resources):
    return cases.template(1, resources=resources)


def test_scrambled_user_data():
    def make(dice):
        return [combining(scramble(dice, MIME).decode(errors="ignore"))]

    fuzz(30, make, validate)


def given_as(sort, default, it=None, **resources):
    return cases.template(
        it, parameters={"p": {"type": sort, "default": default}}, resources=resources
    )


def wrapped(times, inmost, wrap):
    return wrapped(times - 1, wrap(inmost), wrap) if times else inmost


HEAD, P = "heat_template_version: wallaby\n", {"get_param": "p"}
MODULO = {
    "type": "number",
    "default": 1.5,
    "constraints": [{"modulo": {"step": 10**400, "offset": 0}}],
}
CHAINED = {f"c{n}": wrapped(8, f"c{n + 1}", lambda inner: {"not": inner}) for n in range(90)}
HARD_CASES = {
    "at most 3000 digits": "heat_template_version: 0x" + "f" * 5000,
    "cannot read a value as float": HEAD + "description: 1" + ":59" * 300 + ".5",
    "cannot read a value as null": HEAD + "description: !!null {=: 1}",
    "broken YAML: 'utf-8' codec": HEAD + "description: \ud800",
    "its modulo takes numbers": cases.template(1, parameters={"p": MODULO}),
    "'p' must be valid JSON": given_as("json", "[1e999]", a=volume(size={"get_param": ["p", 0]})),
    "'p' has more than 1000000 parts, or 100 levels": given_as("json", "[" * 600 + "]" * 600),
    "'p' holds something that is no Unicode": given_as(
        "json", r'{"\ud800": "a"}', a=resource("OS::Heat::SoftwareDeployments", servers=P)
    ),
    "its result holds something that is no Unicode": combining(
        {"yaql": {"expression": r"'\ud800'"}}
    ),
    "repeat has more than 32 MB": given_as(
        "json",
        json.dumps({"@" + "k" * 10**5: 1}),
        {"repeat": {"for_each": {"@": ["x"] * 1000}, "template": P}},
    ),
    "not builds on itself, or on too many": cases.template(
        {"if": ["c0", 1, 2]}, conditions=CHAINED | {"c90": True}
    ),
    "get_resource builds on itself": holding(a=resource("OS::Nova::KeyPair", name=ref("a"))),
    "unknown encoding: x": combining(MIME.replace("charset=utf-8", "charset=x")),
    "a line break in its filename": combining(MIME.replace("%20", "%0Ab:%20")),
    "'user_data' cannot be read as MIME": holding(
        a=server(networks=[], admin_user="a", user_data=MIME.replace("t=utf-8", "t=idna"))
    ),
    "has one rule more than 1000 times": holding(
        a=resource("OS::Neutron::SecurityGroup", rules=[{}] * 1001)
    ),
    "is unknown": holding(a=resource("OS::Neutron::Net", **{"": "x"})),
}


@pytest.mark.parametrize("message", HARD_CASES)
def test_a_hard_case_is_refused_with_its_cause(message):
    assert message in refusal(validate, HARD_CASES[message])


@pytest.mark.parametrize("sort", ["string", "comma_delimited_list", "json"])
def test_a_parameter_from_a_terminal_with_another_encoding(sort):
    files = Files({"t.yaml": as_text(given_as(sort, "1"))})
    bundle = Bundle.read("t.yaml", [], {"p": os.fsdecode(b'"\xe9"')}, files)
    assert "'p' holds something that is no Unicode character" in refusal(check, bundle)


def test_groups_in_templates_in_groups():
    def level(inner):
        return holding(g=wrapped(45, inner, lambda member: group(1, member)))

    files = {f"{n}.yaml": level({"type": f"{n + 1}.yaml"}) for n in range(8)}
    files["8.yaml"] = level(value(1))
    assert "nested more than 100 deep" in refusal(validate, files["0.yaml"], [], files)


# Profiles and policies


def read_spec(family, content):
    Path("spec.yaml").write_bytes(content)
    document = read_profile("spec.yaml") if family == "profile" else POLICIES.read("spec.yaml")
    document.lookups()
    (single_things if family == "profile" else role)(document.spec)
    json.dumps(document.spec, allow_nan=False)


@pytest.mark.parametrize("family", [PROFILES, POLICIES], ids=lambda family: family.noun)
def test_mutated_specs(folder, family):
    def make(dice):
        name, declared = dice.choice(list(family.types.items()))
        properties = specimen(dice, Prop(keys=declared.properties))
        if "template" in properties:
            properties["template"] = dice.choice(["values.yaml", cases.template(1)])
        spec = {"type": name, "version": declared.versions[-1], "properties": properties}
        if dice.random() < 0.3:
            return family.noun, scramble(dice, yaml.safe_dump(spec))
        mutate(dice, spec)
        return family.noun, as_text(spec).encode()

    fuzz(100, make, read_spec)


def test_a_pattern_that_overflows():
    options = {"poll_url": "http://a.test", "poll_url_healthy_response": "a{99999999999}"}
    modes = [{"type": "NODE_STATUS_POLL_URL", "options": options}]
    properties = {"detection": {"detection_modes": modes}, "recovery": {}}
    spec = as_text({"type": "senlin.policy.health-1.1", "properties": properties})
    assert "is no regular expression" in refusal(POLICIES.parse, spec, "spec.yaml")


# Filters and times


def examples(count):
    return settings(max_examples=int(count * FUZZ))


def pieced(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=7).map("".join)


HOSTS = st.dictionaries(
    st.sampled_from("ab"), st.none() | st.booleans() | st.integers() | st.floats() | st.text()
)
NEARLY_FILTERS = st.recursive(
    st.sampled_from(["and", "or", "not", "=", "<", "$a", "$", "a", "1", 1, 1.5, True, None, {}])
    | st.tuples(st.sampled_from(["=", "<", "=>"]), st.just("$a"), st.text() | st.floats()),
    lambda inner: st.lists(inner, max_size=4) | st.tuples(st.sampled_from(["not", "or"]), inner),
    max_leaves=8,
)
SHORT_FILTERS = pieced("a", "$", "a<", "a>=", "=", "!", " ", "\n", "1", ".", "e9999", "-", "٣", '"')


@examples(60)
@given(NEARLY_FILTERS.map(json.dumps) | SHORT_FILTERS | st.text(), HOSTS)
@example("[" * 5000, {})
@example(f'["<", "$a", {"9" * 5000}]', {})
@example("a<" + "9" * 9000 + "e9999", {"a": 1})
def test_any_filter_is_refused_or_can_be_used(written, host):
    if refusal(filters.parse, written):
        return
    parsed = filters.parse(written)
    assert filters.parse(json.dumps(parsed)) == parsed
    assert filters.matches(["not", parsed], host) != filters.matches(parsed, host)
    assert bool(filters.in_words(parsed)) == bool(parsed)


# Each spelling with what it means, so that the oracle parses nothing.
MEANINGS = {"8": 8, "8.0": 8, "08": 8, "10": 10, "1e1": 10, "-.5": Fraction(-1, 2), 8: 8, 9.5: 9.5}
MEANINGS |= {str(2**64 + n): 2**64 + n for n in (0, 1)} | {w: w for w in ("a", "B", "8 GB", "nan")}
SIGNS = {"<": [-1], "<=": [-1, 0], "=": [0], "==": [0], ">=": [0, 1], ">": [1], "!=": [-1, 1]}
VALUES = st.sampled_from(list(MEANINGS))
FILTERS = st.recursive(
    st.tuples(st.sampled_from(list(SIGNS)), st.sampled_from(["$a", "$b"]), VALUES),
    lambda inner: (
        st.tuples(st.just("not"), inner)
        | st.builds(
            lambda word, parts: (word, *parts),
            st.sampled_from(["and", "or"]),
            st.lists(inner, min_size=1, max_size=3),
        )
    ),
    max_leaves=5,
)


def oracle(written, host):
    word, *rest = written
    if word not in SIGNS:
        passed = sum(oracle(each, host) for each in rest)
        return {"and": passed == len(rest), "or": passed > 0, "not": passed == 0}[word]
    if rest[0][1] not in host:
        return False
    have, wanted = MEANINGS[host[rest[0][1]]], MEANINGS[rest[1]]
    if isinstance(have, str) != isinstance(wanted, str):
        return word == "!="
    return (have > wanted) - (have < wanted) in SIGNS[word]


@examples(60)
@given(FILTERS)
def test_a_valid_filter_agrees_with_an_oracle(written):
    forms = [json.dumps(written)]
    if written[0] in SIGNS:
        forms += [f"{written[1][1]}{gap}{written[0]}{gap}{written[2]}" for gap in ("", " ")]
    hosts = [{"a": a} | more for a in MEANINGS for more in ({}, {"b": 8}, {"b": "a"})]
    for parsed in map(filters.parse, forms):
        assert [filters.matches(parsed, h) for h in hosts] == [oracle(written, h) for h in hosts]


SPANS_OF_TIME = pieced("1", "0", "999999999", ".5", "w", "h", "s", "1d", " ", "-", "٣")
DATES = st.tuples(
    st.sampled_from(["2027-03-01", "0001-01-01", "9999-12-31", "1970-01-01", "2027-W09", "2027"]),
    pieced("T", " ", "09:00", "24:00", ":60", ".5", "Z", " UTC", "+23:59", "-01", "\0", "\ud800"),
)
SOON = st.tuples(st.sampled_from(["+", "in ", "now+", "now"]), SPANS_OF_TIME)


@examples(60)
@given((DATES | SOON).map("".join) | st.text())
@example("+999999999w")
def test_any_time_is_refused_or_can_be_shown_and_read_again(written):
    if not refusal(times.moment, written, NOW):
        at = times.moment(written, NOW).at
        shown = times.shown(at)
        assert at > times.LATEST or abs(times.moment(shown, 0).at - at) <= 1


@examples(30)
@given(st.integers(0, 2**32), st.integers(-1439, 1439))
def test_a_valid_time_is_the_moment_that_it_names(seconds, offset):
    written = datetime.fromtimestamp(seconds, timezone(timedelta(minutes=offset))).isoformat()
    assert times.moment(written, NOW).at == seconds
    hours, rest = divmod(seconds, 3600)
    assert times.moment(f"+{hours}h{rest}s", NOW).at == NOW + seconds
