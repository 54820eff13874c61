"""What users of other tools are told when they type what they know."""

import pytest
from click.testing import CliRunner
from support.commands import parse, walk

from stoker.cli import hints, main


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ("stack create -t web.yaml web", "Use: stoker stack apply NAME -t FILE"),
        ("stack update web", "Use: stoker stack apply NAME -t FILE"),
        ("stack destroy web", "Use: stoker stack delete NAME"),
        ("stack resource list web", "Use: stoker stack show NAME"),
        ("destroy", "Use: stoker stack delete NAME"),
        ("cluster resize web", "Use: stoker cluster scale NAME SIZE"),
        ("cluster node list", "Use: stoker cluster show NAME"),
        ("lease update first", "Use: stoker lease set NAME"),
        ("host create host1", "Use: stoker host add HOST"),
        ("stack aply", "Did you mean 'apply'?"),
        ("stack apply web -auto-approve", "Use --yes."),
        ("stack apply web -P size=2", "Use --parameter."),
        ("stack apply web --wait", "the command always waits, for up to --timeout."),
        ("stack apply web --dry-run", "stoker stack plan NAME"),
        ("stack list -f json", "Use --json."),
        ("stack list -P size=2", "No such option '-P'."),
    ],
)
def test_a_familiar_word_leads_to_the_right_one(typed, told):
    result = CliRunner().invoke(main, typed.split(), catch_exceptions=False)
    assert result.exit_code == 2
    assert result.stderr.rstrip().endswith(told)


def test_each_hint_names_a_command_that_exists_for_one_that_does_not():
    existing = {" ".join(path) for path, _ in walk()}
    samples = {"N": "1", "DURATION": "1h"}
    for group, table in hints._COMMANDS.items():
        for words, instead in table.items():
            assert not {f"{group} {word}".strip() for word in words.split()} & existing
            parse([samples.get(word, word) for word in instead.split()])
