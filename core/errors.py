from django.http import Http404


class NotPermitted(Http404):
    """What an actor may not see or do does not exist for her."""


class Refused(Exception):
    """A request that cannot be met, with a sentence for the person who made it."""

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field
