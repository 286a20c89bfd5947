"""Version constraints as modules write them, such as `>= 3.1, < 5` or `~> 4.0`."""

import operator
import re

_CLAUSE = re.compile(r"\s*(~>|>=|<=|!=|=|>|<)?\s*v?(\d+(?:\.\d+){0,2})\s*")
_COMPARE = {
    None: operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}


def satisfies(version: str, constraint: str) -> bool:
    """Whether a release such as 3.9.0 meets every clause. A pre-release clause is never met."""
    have = tuple(int(part) for part in version.split("."))
    return all(_meets(have, clause) for clause in constraint.split(",") if clause.strip())


def _meets(have: tuple[int, ...], clause: str) -> bool:
    match = _CLAUSE.fullmatch(clause)
    if not match:
        return False
    written = tuple(int(part) for part in match[2].split("."))
    wanted = (*written, 0, 0)[:3]
    if match[1] == "~>":
        fixed = max(len(written) - 1, 1)
        return have >= wanted and have[:fixed] == written[:fixed]
    return bool(_COMPARE[match[1]](have, wanted))
