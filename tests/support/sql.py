"""Changing and reading a test's PostgreSQL server from outside."""

import psycopg


def ask(server, query, *literals):
    """The first column of the answer, as the superuser."""
    login = {name: getattr(server, name) for name in ("host", "port", "user", "password")}
    with psycopg.connect(**login, autocommit=True) as connection:
        cursor = connection.execute(psycopg.sql.SQL(query).format(*literals))
        return [row[0] for row in cursor] if cursor.description else None
