"""The modules in tests/cases, with what OpenTofu does with them."""

import os
from pathlib import Path

from engine import values

CASES = Path(os.environ.get("FORMWORK_TEST_CASES") or Path(__file__).parents[1] / "cases" / "variables")
EXPECTED = {
    path.parent.name: values.loads(path.read_bytes()) for path in sorted(CASES.glob("*/expected.json"))
}
ACCEPTED = [name for name, expected in EXPECTED.items() if "refused" not in expected]
REFUSED = [name for name in EXPECTED if name not in ACCEPTED]


def source_of(case):
    files = (path for path in (CASES / case).iterdir() if path.name != "expected.json")
    return {path.name: path.read_bytes() for path in files}
