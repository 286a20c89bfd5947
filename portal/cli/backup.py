"""`formwork backup` and `formwork restore`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile

from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DataError, IntegrityError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from core import keys
from core.errors import Refused
from core.services import keys as stored_keys
from portal.backups import archive, tables
from portal.cli.database import one_at_a_time
from provisioning.runs.restoring import end_unfinished_runs

# A session's id is enough to act as its person.
_LEFT_OUT = {"django_session"}


def backup(file: Path) -> None:
    """The database is never migrated here, so a new release can back up the old one's data first."""
    with archive.creating(file) as output, _snapshot():
        loader = MigrationLoader(connection)
        applied = sorted(loader.applied_migrations)
        if not applied:
            advice = "Check FORMWORK_DATA_DIR and DATABASE_URL."
            raise Refused(f"There is nothing to back up in {_database_name()}. {advice}")
        if not set(applied) <= set(loader.disk_migrations):
            raise Refused("A later release of Formwork has used this database. Back it up with that release.")
        key_ids = {stored_keys.require_encryption_key()} - {""}
        for model in _models(loader, applied):
            with output.open(model._meta.db_table, "w", force_zip64=True) as stream:
                key_ids |= tables.write(model, stream)
        made_at = timezone.now().isoformat(timespec="seconds")
        archive.write_manifest(output, archive.Manifest(made_at, list(map(list, applied)), sorted(key_ids)))
    print(f"Wrote {file} ({file.stat().st_size:,} bytes).")
    print(
        f"The keys are not in it, and it cannot be restored without them. Keep a copy of {keys.source()} "
        f"somewhere else (fingerprint {', '.join(sorted(key_ids))})."
    )


def restore(file: Path) -> None:
    known = set(MigrationLoader(None).disk_migrations)
    with archive.opening(file, known) as (source, manifest), one_at_a_time():
        # Any running portal would have made its tables, so none is using a database that passes.
        if connection.introspection.table_names():
            raise Refused(
                f"Nothing was changed, because {_database_name()} is not empty. "
                "Restore into a new data folder or database, before starting Formwork on it."
            )
        for key_id in manifest.key_ids:
            keys.cipher(key_id)
        # One transaction, so a restore that fails or is killed leaves the database empty.
        with connection.constraint_checks_disabled(), transaction.atomic():
            _load(source, [(app, name) for app, name in manifest.migrations])
            _migrate(MigrationLoader(None).graph.leaf_nodes())
            # Nothing is left to apply, but Django's own apps add rows at the end of this command.
            call_command("migrate", verbosity=0)
            stored_keys.match_encryption_keys()
            stored_keys.adopt_secret_key()
            ended = [f"  {run.workspace.organization.name}/{run}" for run in end_unfinished_runs()]
    print(f"Restored the backup of {manifest.made_at}. Stop the original before you start this one.")
    if ended:
        print(
            "These runs were unfinished and are now ended. Check what they made afterwards:", *ended, sep="\n"
        )


@contextmanager
def _snapshot() -> Iterator[None]:
    """Every query sees the same moment, and no writer has to wait."""
    connection.ensure_connection()
    if connection.vendor == "sqlite":
        connection.transaction_mode = "DEFERRED"  # type: ignore[attr-defined]
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield


def _load(source: ZipFile, migrations: list[tuple[str, str]]) -> None:
    loader = MigrationLoader(None)
    # The executor would step back to a target that another target has already passed.
    nodes = [loader.graph.node_map[key] for key in migrations if key in loader.graph.nodes]
    _migrate([node.key for node in nodes if not any(child.key in migrations for child in node.children)])
    models = _models(loader, migrations)
    for model in models:
        table = model._meta.db_table
        try:
            with source.open(table) as stream:
                tables.load(model, stream)
        except (KeyError, DataError, IntegrityError) as error:
            # SQLite, for one, keeps text that is too long for its column.
            cause = str(error).partition("\n")[0]
            raise Refused(f"The table {table} cannot be restored, so nothing was: {cause}") from None
    connection.check_constraints()
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)


def _migrate(targets: list[tuple[str, str]]) -> None:
    # PostgreSQL will not alter a table while checks of its rows are put off until the commit.
    executor = MigrationExecutor(connection, lambda *_: connection.check_constraints())
    executor.migrate(targets)


def _models(loader: MigrationLoader, migrations: Iterable[tuple[str, str]]) -> list[tables.Model]:
    """As they were after these migrations, which is not always as they are in this release."""
    apps = loader.project_state([key for key in migrations if key in loader.graph.nodes]).apps
    models = apps.get_models(include_auto_created=True)
    return [model for model in models if not model._meta.proxy and model._meta.db_table not in _LEFT_OUT]


def _database_name() -> str:
    return f"the database {connection.settings_dict['NAME']}"
