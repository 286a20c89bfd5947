from collections.abc import Callable
from functools import lru_cache
from typing import Any

from django.db.models import QuerySet
from django.db.models.expressions import RawSQL


def compiled_once(build: Callable[..., QuerySet[Any]]) -> Callable[..., RawSQL]:
    """The ids of a queryset, for `__in`. Its SQL is remembered, never its rows.

    Django takes longer to put nested access queries together than the database takes to answer them.
    """

    @lru_cache(maxsize=4096)
    def compiled(*arguments: Any) -> RawSQL:
        rows = build(*arguments).order_by()
        # The parts of a union have each chosen their column.
        return RawSQL(*(rows if rows.query.combinator else rows.values("pk")).query.sql_with_params())

    return compiled
