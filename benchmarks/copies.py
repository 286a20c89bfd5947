"""Many copies of one stored row, made inside the database."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from django.db import connection
from django.db.models import Model

_AT_ONCE = 2000


def copy(original: Model, differences: Iterable[dict[str, Any]]) -> None:
    """One copy for each dictionary of columns. `bulk_create` would encrypt every value afresh."""
    meta, quote, rest = original._meta, connection.ops.quote_name, iter(differences)
    # A copy gets a serial number of its own.
    fields = [field for field in meta.concrete_fields if field is not meta.auto_field]
    while rows := list(islice(rest, _AT_ONCE)):
        given = {name: f"given.column{place}" for place, name in enumerate(rows[0], 1)}
        columns = {field.attname: quote(field.attname) for field in fields}
        sources = ", ".join(given.get(name, f"original.{column}") for name, column in columns.items())
        values = ", ".join([f"({', '.join(['%s'] * len(given))})"] * len(rows))
        with connection.cursor() as cursor:
            cursor.execute(
                f"INSERT INTO {meta.db_table} ({', '.join(columns.values())}) SELECT {sources} "
                f"FROM (VALUES {values}) AS given, {meta.db_table} AS original "
                f"WHERE original.{meta.pk.attname} = %s",
                [*(row[name] for row in rows for name in given), original.pk],
            )
