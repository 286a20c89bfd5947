"""The PostgreSQL example against a real server."""

import psycopg
import pytest
from playwright.sync_api import expect

from engine import tools
from tests.support import browsing
from tests.support.browsing import await_status, field, follow, look, output, press, submit
from tests.support.portal import serving
from tests.support.postgres_server import running_postgres

pytestmark = pytest.mark.slow

STEP_SECONDS = 180
PROVISIONER_PASSWORD = "the provisioner's test password"


@pytest.fixture(scope="module")
def server():
    tools.install("terraform-provider-postgresql")
    with running_postgres(tools.path("postgresql").parent) as running:
        ask(running, "CREATE ROLE provisioner LOGIN CREATEDB CREATEROLE PASSWORD {}", PROVISIONER_PASSWORD)
        ask(running, "CREATE ROLE stranger LOGIN PASSWORD 'stranger'")
        yield running


def ask(server, query, *literals):
    login = {name: getattr(server, name) for name in ("host", "port", "user", "password")}
    with psycopg.connect(**login, autocommit=True) as connection:
        cursor = connection.execute(psycopg.sql.SQL(query).format(*literals))
        return [row[0] for row in cursor] if cursor.description else None


def databases_and_roles(server):
    names = "SELECT datname FROM pg_database UNION SELECT rolname FROM pg_roles"
    return {name for name in ask(server, names) if name.startswith("sales")}


def test_a_database_is_ordered_used_changed_and_dropped(tmp_path, new_page, server):
    # Not a superuser, since managed servers give none.
    page, user, password = new_page(), "provisioner", PROVISIONER_PASSWORD
    with serving(tmp_path) as portal:
        browsing.set_up(page, portal)
        follow(page, "Registry")
        follow(page, "postgresql-database")
        press(page, "Enable no-code")
        browsing.set_project_variable(page, "PGUSER", user)
        browsing.set_project_variable(page, "PGPASSWORD", password, sensitive=True)
        browsing.set_project_variable(page, "PGSSLMODE", "disable")
        browsing.set_project_variable(page, "server_host", server.host, terraform=True)
        browsing.set_project_variable(page, "server_port", str(server.port), terraform=True)

        browsing.start_order(page, "PostgreSQL database", "sales")
        expect(page.locator(".question")).to_have_count(3)
        field(page, "database_name").fill("sales")
        submit(page, "order")
        await_status(page, "applied", STEP_SECONDS)
        assert databases_and_roles(server) == {"sales", "sales_owner", "sales_manager"}
        before_revealing = page.content()
        login = {
            "host": output(page, "host"),
            "port": output(page, "port"),
            "dbname": output(page, "database"),
            "user": output(page, "username"),
            "password": output(page, "password"),
        }
        assert login["password"] not in before_revealing
        look(page, "postgresql-ready")
        with psycopg.connect(**login) as connection:
            connection.execute("CREATE TABLE forecast AS SELECT 42 AS total")
            assert connection.execute("SHOW statement_timeout").fetchone() == ("30min",)
        with pytest.raises(psycopg.OperationalError, match="permission denied for database"):
            psycopg.connect(**login | {"user": "stranger", "password": "stranger"})
        address = output(page, "connection_uri")

        follow(page, "Go to the workspace")
        follow(page, "Change")
        field(page, "connection_limit").fill("5")
        field(page, "query_timeout_minutes").fill("2")
        submit(page, "change")
        await_status(page, "applied", STEP_SECONDS)
        assert ask(server, "SELECT rolconnlimit FROM pg_roles WHERE rolname = 'sales_owner'") == [5]

        # Her SQL tool is still connected when she deletes the database.
        with psycopg.connect(address, autocommit=True) as connection:
            assert connection.execute("SELECT total FROM forecast").fetchone() == (42,)
            assert connection.execute("SHOW statement_timeout").fetchone() == ("2min",)
            follow(page, "Go to the workspace")
            browsing.delete_workspace(page, "sales", STEP_SECONDS)
        assert databases_and_roles(server) == set()
        assert password not in portal.output
