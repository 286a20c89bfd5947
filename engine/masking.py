"""Hiding known secrets in text that the engine wrote."""

import json
import re
from collections.abc import Iterable
from typing import Any

from engine import values

MASK = "(hidden)"
# Hiding "1" or "no" everywhere would garble the text and so give the secret away.
SHORTEST_SECRET = 4


class Masker:
    def __init__(self, secrets: Iterable[Any] = ()) -> None:
        self.secrets = list(secrets)
        spellings = {
            spelling
            for leaf in values.leaves(self.secrets)
            if isinstance(leaf, str) or values.is_number(leaf)
            for spelling in _spellings(values.as_text(leaf))
        }
        longest_first = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first))) if spellings else None

    def also(self, secrets: Iterable[Any]) -> "Masker":
        return Masker([*self.secrets, *secrets])

    def mask(self, text: str) -> str:
        return self._pattern.sub(MASK, text) if self._pattern else text

    def finds(self, value: Any) -> bool:
        return bool(self._pattern and self._pattern.search(values.dumps(value)))


def _spellings(secret: str) -> set[str]:
    """The secret whole, quoted, and line by line, since logs are written a line at a time."""
    quoted = {json.dumps(secret, ensure_ascii=escape)[1:-1] for escape in (True, False)}
    lines = {line.strip() for line in secret.splitlines()}
    return {text for text in {secret} | quoted | lines if len(text) >= SHORTEST_SECRET}
