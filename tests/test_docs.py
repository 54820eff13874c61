import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_page_of_types_is_what_their_declarations_give():
    written = subprocess.check_output([sys.executable, ROOT / "tools" / "reference.py"], text=True)
    assert (ROOT / "docs" / "types.md").read_text() == written, "run `make docs`"
