"""`formwork keys new`, which needs no database."""

from core.keys import new_key


def new() -> None:
    print(new_key())
