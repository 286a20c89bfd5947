"""Hiding known secrets in text that the engine wrote."""

import json
import re
from collections.abc import Iterable
from itertools import groupby
from os.path import commonprefix
from typing import Any

from engine import values

MASK = "(hidden)"
# Hiding "1" or "no" everywhere would garble the text and so give the secret away.
SHORTEST_SECRET = 4
_MOST_FORKS = 8


class Masker:
    def __init__(self, secrets: Iterable[Any] = ()) -> None:
        leaves = values.leaves(list(secrets))
        texts = (values.as_text(leaf) for leaf in leaves if isinstance(leaf, str) or values.is_number(leaf))
        self.secrets = list(dict.fromkeys(texts))
        spellings = {spelling for secret in self.secrets for spelling in _spellings(secret)}
        self._pattern = re.compile(_any_of(sorted(spellings), _MOST_FORKS)) if spellings else None

    def also(self, secrets: Iterable[Any]) -> "Masker":
        return Masker([*self.secrets, *secrets])

    def mask(self, text: str) -> str:
        return self._pattern.sub(MASK, text) if self._pattern else text

    def mask_address(self, address: str) -> str:
        """Only keys come from values. Masking "postgres" in `postgresql_role` would give it away."""
        return re.sub(r'(?<=\[")(?:[^"\\]|\\.)*', lambda key: self.mask(key[0]), address)

    def secrets_in(self, content: bytes) -> list[str]:
        return [
            secret
            for secret in self.secrets
            if any(spelling.encode(errors="replace") in content for spelling in _spellings(secret))
        ]

    def finds(self, value: Any) -> bool:
        return bool(self._pattern and self._pattern.search(values.dumps(value)))


def _any_of(texts: list[str], forks: int) -> str:
    """A pattern for the longest of these sorted texts that matches.

    It is a tree, because `re` would try each of a plan's thousands of secrets at every character.
    """
    if len(texts) == 1 or not forks:
        return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))
    shared = commonprefix(texts)  # noqa: RUF071
    branches = groupby((text[len(shared) :] for text in texts), key=lambda rest: rest[:1])
    patterns = [_any_of(list(rests), forks - 1) for _, rests in branches]
    # A text that ends here sorts first, and must be tried last.
    return f"{re.escape(shared)}(?:{'|'.join(reversed(patterns))})"


def _spellings(secret: str) -> set[str]:
    """The secret whole, line by line as logs are written, and quoted once or, in a JSON value, twice."""
    once = _quoted(secret)
    found = {
        secret,
        *map(str.strip, secret.splitlines()),
        *once,
        *(text for one in once for text in _quoted(one)),
    }
    return {text for text in found if len(text) >= SHORTEST_SECRET}


def _quoted(text: str) -> set[str]:
    plain, ascii_only = (json.dumps(text, ensure_ascii=escape)[1:-1] for escape in (False, True))
    # Go, and so `jsonencode`, also escapes what is special in HTML.
    return {plain, ascii_only, re.sub("[<>&\u2028\u2029]", lambda mark: f"\\u{ord(mark[0]):04x}", plain)}
