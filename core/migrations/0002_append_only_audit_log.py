from django.db import migrations, models

from core.audit import searchable

_REFUSAL = "The audit log is append-only."
# A log goes only whole: after its closing event has been added, and with that event last.
# It names no other table, because SQLite could then no longer rebuild that table.
_MUST_STAY = """CASE WHEN OLD.action = 'organization.delete'
    THEN EXISTS (
        SELECT 1 FROM core_auditevent WHERE organization_id = OLD.organization_id AND action <> OLD.action
    ) ELSE NOT EXISTS (
        SELECT 1 FROM core_auditevent
        WHERE organization_id = OLD.organization_id AND action = 'organization.delete'
    ) END"""
_ABORT = f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
_ADD = {
    "sqlite": [
        f"CREATE TRIGGER audit_no_update BEFORE UPDATE ON core_auditevent {_ABORT}",
        f"CREATE TRIGGER audit_no_delete BEFORE DELETE ON core_auditevent WHEN {_MUST_STAY} {_ABORT}",
        # INSERT OR REPLACE fires neither of the others.
        f"""CREATE TRIGGER audit_no_replace BEFORE INSERT ON core_auditevent
            WHEN EXISTS (SELECT 1 FROM core_auditevent WHERE id = NEW.id) {_ABORT}""",
    ],
    "postgresql": [
        f"""CREATE FUNCTION audit_append_only() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF TG_OP = 'DELETE' THEN
                IF NOT ({_MUST_STAY}) THEN RETURN OLD; END IF;
            ELSIF TG_OP = 'TRUNCATE' THEN
                IF NOT EXISTS (SELECT 1 FROM core_auditevent) THEN RETURN NULL; END IF;
            END IF;
            RAISE integrity_constraint_violation USING MESSAGE = '{_REFUSAL}';
        END $$""",
        """CREATE TRIGGER audit_no_change BEFORE UPDATE OR DELETE ON core_auditevent
            FOR EACH ROW EXECUTE FUNCTION audit_append_only()""",
        """CREATE TRIGGER audit_no_truncate BEFORE TRUNCATE ON core_auditevent
            EXECUTE FUNCTION audit_append_only()""",
    ],
}
_DROP = {
    "sqlite": [f"DROP TRIGGER IF EXISTS audit_no_{what}" for what in ("update", "delete", "replace")],
    "postgresql": ["DROP FUNCTION audit_append_only CASCADE"],
}
# The way from each kind of target to its workspace.
_IN_A_WORKSPACE = {
    "workspaces.Workspace": "",
    "workspaces.StateVersion": "workspace__",
    "runs.Run": "workspace__",
    "runs.Stray": "run__workspace__",
}
_PLACE = ("project_id", "project_name", "workspace_id", "workspace_name")


def add_triggers(apps, schema_editor):
    for statement in _ADD[schema_editor.connection.vendor]:
        schema_editor.execute(statement)


def drop_triggers(apps, schema_editor):
    for statement in _DROP[schema_editor.connection.vendor]:
        schema_editor.execute(statement)


def copy_names(apps, schema_editor):
    """Earlier events get the names that people, projects and workspaces have now."""
    events, last = apps.get_model("core.AuditEvent").objects.select_related("actor").order_by("pk"), 0
    while batch := list(events.filter(pk__gt=last)[:500]):
        places, last = _places(apps, {event.target_id for event in batch}), batch[-1].pk
        for event in batch:
            columns = dict(zip(_PLACE, places.get(event.target_id, ())))
            if event.target_id.startswith("prj-"):
                columns = {"project_id": event.target_id, "project_name": event.target_name}
            if actor := event.actor:
                columns |= {"actor_name": actor.name, "actor_email": "" if actor.is_service_account else actor.email}
            words = [event.action, event.target_id, event.target_name, event.detail, *columns.values()]
            events.filter(pk=event.pk).update(words=searchable(words), **columns)
    if schema_editor.connection.vendor == "postgresql":
        # It will not alter a table while checks of its rows are put off until the commit.
        schema_editor.connection.check_constraints()


def _places(apps, target_ids):
    found = {}
    for model, way in _IN_A_WORKSPACE.items():
        columns = [way + column for column in ("project_id", "project__name", "id", "name")]
        rows = apps.get_model(model).objects.filter(pk__in=target_ids).values_list("pk", *columns)
        found |= {pk: place for pk, *place in rows}
    return found


class Migration(migrations.Migration):

    dependencies = [
        ('core', '0001_initial'),
        ('runs', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='auditevent',
            name='actor_email',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='auditevent',
            name='actor_name',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='auditevent',
            name='project_id',
            field=models.CharField(db_default='', max_length=32),
        ),
        migrations.AddField(
            model_name='auditevent',
            name='project_name',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='auditevent',
            name='words',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='auditevent',
            name='workspace_id',
            field=models.CharField(db_default='', max_length=32),
        ),
        migrations.AddField(
            model_name='auditevent',
            name='workspace_name',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='user',
            name='session_epoch',
            field=models.PositiveIntegerField(db_default=0, default=0),
        ),
        migrations.AddIndex(
            model_name='auditevent',
            index=models.Index(fields=['organization', 'action'], name='audit_by_action'),
        ),
        migrations.AddIndex(
            model_name='auditevent',
            index=models.Index(fields=['organization', 'target_id'], name='audit_by_target_id'),
        ),
        migrations.AddIndex(
            model_name='auditevent',
            index=models.Index(fields=['organization', 'workspace_id'], name='audit_by_workspace_id'),
        ),
        migrations.RunPython(copy_names, migrations.RunPython.noop),
        migrations.RunPython(add_triggers, drop_triggers),
    ]
