import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.db import migrations, models

from core.identifiers import new_id


def move_into_sets(apps, schema_editor):
    """One default set for each owner of variables. Values are neither read nor written, so no key is needed."""
    Variable, VariableSet = (apps.get_model("variables", name) for name in ("Variable", "VariableSet"))
    owners = Variable.objects.filter(workspace=None).order_by()
    for organization, project, projects_organization in set(
        owners.values_list("organization", "project", "project__organization")
    ):
        made = VariableSet.objects.create(
            id=new_id("varset"),
            organization_id=organization or projects_organization,
            project_id=project,
            name="Project variables" if project else "Organization variables",
            is_global=not project,
            is_default=True,
        )
        if project:
            made.projects.add(project)
        owners.filter(organization=organization, project=project).update(variable_set=made)
    # PostgreSQL will not alter a table while checks of its rows are put off until the commit.
    schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [("variables", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="VariableSet",
            fields=[
                ("id", models.CharField(editable=False, max_length=32, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("name", models.CharField(max_length=255)),
                ("description", models.CharField(blank=True, max_length=500)),
                ("is_global", models.BooleanField(default=False)),
                ("is_priority", models.BooleanField(default=False)),
                ("is_default", models.BooleanField(default=False)),
                (
                    "organization",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="variable_sets",
                        to="core.organization",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="own_variable_sets",
                        to="core.project",
                    ),
                ),
                ("projects", models.ManyToManyField(related_name="variable_sets", to="core.project")),
                ("workspaces", models.ManyToManyField(related_name="variable_sets", to="workspaces.workspace")),
            ],
            options={
                "ordering": ["name", "created_at"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("project", None), ("is_global", False), _connector="OR"),
                        name="project_set_is_not_global",
                    ),
                    models.UniqueConstraint(
                        models.F("organization"),
                        django.db.models.functions.text.Lower("name"),
                        condition=models.Q(("project", None)),
                        name="organization_set_name",
                    ),
                    models.UniqueConstraint(
                        models.F("project"), django.db.models.functions.text.Lower("name"), name="project_set_name"
                    ),
                ],
            },
        ),
        migrations.RemoveConstraint(model_name="variable", name="variable_has_one_scope"),
        migrations.RemoveConstraint(model_name="variable", name="organization_variable_key"),
        migrations.RemoveConstraint(model_name="variable", name="project_variable_key"),
        migrations.AddField(
            model_name="variable",
            name="variable_set",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="variables",
                to="variables.variableset",
            ),
        ),
        # Going back fails on the old constraint, and changes nothing, once any set has a variable.
        migrations.RunPython(move_into_sets, migrations.RunPython.noop),
        migrations.RemoveField(model_name="variable", name="organization"),
        migrations.RemoveField(model_name="variable", name="project"),
        migrations.AddConstraint(
            model_name="variable",
            constraint=models.CheckConstraint(
                condition=models.Q(("variable_set", None), ("workspace", None), _connector="XOR"),
                name="variable_has_one_holder",
            ),
        ),
        migrations.AddConstraint(
            model_name="variable",
            constraint=models.UniqueConstraint(
                fields=("variable_set", "category", "key"), name="variable_set_variable_key"
            ),
        ),
    ]
