"""Empty databases on a throwaway PostgreSQL server."""

import secrets

import psycopg


def new_database(server):
    """The DATABASE_URL of a new database on a server from `running_postgres`."""
    base = f"postgresql://{server.user}:{server.password}@{server.host}:{server.port}"
    name = f"formwork_{secrets.token_hex(4)}"
    with psycopg.connect(f"{base}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{base}/{name}"
