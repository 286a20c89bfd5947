from typing import Any, Self

from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower

from core.encryption import EncryptedBytesField, EncryptedJSONField
from core.identifiers import NAME_LENGTH
from core.models import Organization, Project, Record, Team, User
from core.roles import ON_EVERY_WORKSPACE, ON_OWN_WORKSPACES, Action, roles_for
from engine.programs import Program
from registry.models import ModuleVersion


class WorkspaceQuerySet(models.QuerySet["Workspace"]):
    def permitted(self, actor: User, action: Action) -> Self:
        everywhere = Project.objects.with_role(actor, roles_for(action, ON_EVERY_WORKSPACE))
        where_own = Project.objects.with_role(actor, roles_for(action, ON_OWN_WORKSPACES))
        own = Q(owner=actor) | Q(team__in=actor.teams.all())
        return self.filter(Q(project__in=everywhere) | (Q(project__in=where_own) & own))


class Workspace(Record):
    id_prefix = "ws"
    organization = models.ForeignKey(Organization, models.PROTECT, related_name="workspaces")
    project = models.ForeignKey(Project, models.PROTECT, related_name="workspaces")
    name = models.CharField(max_length=NAME_LENGTH)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    team = models.ForeignKey(Team, models.SET_NULL, null=True, related_name="+")
    auto_apply = models.BooleanField(default=True)
    # What was last applied, never what is only wanted.
    configuration = models.ForeignKey("ConfigurationVersion", models.PROTECT, null=True, related_name="+")
    locked_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    lock_reason = models.CharField(max_length=200, blank=True)
    # The id of a run that was cut off, until an admin has accounted for what it made.
    held_by_run = models.CharField(max_length=32, blank=True)
    # As `engines.wishes` names them. If empty, the offering's.
    engine = models.CharField(max_length=40, blank=True)
    archived_at = models.DateTimeField(null=True)

    objects = WorkspaceQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                "organization", Lower("name"), condition=Q(archived_at=None), name="workspace_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def current_state(self) -> "StateVersion | None":
        return self.state_versions.filter(is_set_aside=False).defer("content").order_by("-number").first()

    def resources(self) -> list[dict[str, Any]]:
        state = self.current_state()
        return state.resources if state else []


class ConfigurationVersion(Record):
    """What a run executes: a module version, and the provider blocks that the admin adds to it."""

    id_prefix = "cv"
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="configuration_versions")
    module_version = models.ForeignKey(ModuleVersion, models.PROTECT, related_name="+")
    provider_blocks = EncryptedJSONField(default=str)
    # The engine that the offering named.
    engine = models.CharField(max_length=40, blank=True)


class EngineVersion(Record):
    """An engine that was added to the built-in ones, or a built-in one that was changed."""

    id_prefix = "tool"
    kind = models.CharField(max_length=20)
    version = models.CharField(max_length=20)
    own_path = models.TextField(blank=True)
    sha256 = models.CharField(max_length=64, blank=True)
    enabled = models.BooleanField(default=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "version"], name="engine_version")]

    def __str__(self) -> str:
        return str(self.program)

    @property
    def program(self) -> Program:
        return Program(self.kind, self.version, self.own_path, self.sha256)


class StateVersionQuerySet(models.QuerySet["StateVersion"]):
    def permitted(self, actor: User, action: Action) -> Self:
        return self.filter(workspace__in=Workspace.objects.permitted(actor, Action.ADMINISTER))


class StateVersion(Record):
    """One snapshot from the engine. None is ever changed or removed."""

    id_prefix = "sv"
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="state_versions")
    number = models.PositiveIntegerField()
    serial = models.PositiveBigIntegerField()
    lineage = models.CharField(max_length=100)
    # Not a foreign key, because runs depend on workspaces and not the other way round.
    run_id = models.CharField(max_length=32, blank=True)
    # For an upload or a roll-back: who made it, and the number of the version that it copies.
    created_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    copy_of = models.PositiveIntegerField(null=True)
    # It arrived after the workspace had moved on, so it is kept but has never been current.
    is_set_aside = models.BooleanField(default=False)
    size = models.PositiveBigIntegerField()
    resource_count = models.PositiveIntegerField()
    resources = EncryptedJSONField()
    outputs = EncryptedJSONField()
    secrets = EncryptedJSONField(default=list)
    content = EncryptedBytesField()

    objects = StateVersionQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "number"], name="state_number")]

    def __str__(self) -> str:
        return f"{self.workspace} #{self.number}"
