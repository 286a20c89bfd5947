"""A connection reaches one host's repositories. A source ties something to one of them."""

from typing import Any, Self

from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from core.encryption import EncryptedJSONField
from core.identifiers import NAME_LENGTH
from core.models import Organization, Project, Record, User
from core.roles import Action
from provisioning.policies.models import PolicySet
from provisioning.runs.models import Run
from provisioning.stacks.models import Stack
from provisioning.workspaces.models import Workspace
from registry.models import Module, ModuleVersion

REF_LENGTH, PATH_LENGTH, MOST_SAMPLED = 200, 255, 50


class Kind(models.TextChoices):
    GITHUB = "github", _("GitHub or GitHub Enterprise")
    GITLAB = "gitlab", _("GitLab")
    GIT = "git", _("Another Git host")


class ConnectionQuerySet(models.QuerySet["Connection"]):
    def permitted(self, actor: User, action: Action) -> Self:
        """To see one is to be able to tie a workspace to any repository that it reaches."""
        allowed = Q(organization__in=Organization.objects.permitted(actor, Action.ADMINISTER))
        if action is Action.VIEW:
            administered = Project.objects.permitted(actor, Action.ADMINISTER)
            allowed |= Q(pk__in=Connection.objects.filter(projects__in=administered))
        return self.filter(allowed)

    def open_to(self, actor: User, project: Project) -> Self:
        own = Q(pk__in=self.permitted(actor, Action.ADMINISTER)) | Q(pk__in=self.filter(projects=project))
        return self.permitted(actor, Action.VIEW).filter(own, organization=project.organization_id)


class Connection(Record):
    id_prefix = "ot"
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="connections")
    name = models.CharField(max_length=NAME_LENGTH)
    kind = models.CharField(max_length=10, choices=Kind.choices)
    # What a repository's path is appended to. It never changes, so the token reaches no other host.
    address = models.CharField(max_length=300)
    username = models.CharField(max_length=100, blank=True)
    token = EncryptedJSONField(default=str)
    private_key = EncryptedJSONField(default=str)
    public_key = models.TextField(blank=True)
    host_key = models.TextField(blank=True)
    adds_webhooks = models.BooleanField(default=False)
    # Their admins may use it too.
    projects = models.ManyToManyField(Project, related_name="+")
    # The author of what comes through it.
    account = models.ForeignKey(User, models.PROTECT, related_name="+")
    # The host's API has asked for a pause.
    resting_until = models.DateTimeField(null=True)

    objects = ConnectionQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint("organization", Lower("name"), name="connection_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def uses_ssh(self) -> bool:
        return not self.address.startswith("https://")

    @property
    def has_api(self) -> bool:
        return self.kind != Kind.GIT and bool(self.token)


class RepositoryQuerySet(models.QuerySet["Repository"]):
    def permitted(self, actor: User, action: Action) -> Self:
        allowed = Q(connection__in=Connection.objects.permitted(actor, Action.ADMINISTER))
        if action is Action.VIEW:
            own = WorkspaceSource.objects.filter(
                workspace__in=Workspace.objects.permitted(actor, Action.ADMINISTER)
            )
            of_stacks = StackSource.objects.filter(
                stack__in=Stack.objects.permitted(actor, Action.ADMINISTER)
            )
            allowed |= Q(pk__in=own.values("repository")) | Q(pk__in=of_stacks.values("repository"))
        return self.filter(allowed)


class Repository(Record):
    id_prefix = "repo"
    connection = models.ForeignKey(Connection, models.CASCADE, related_name="repositories")
    path = models.CharField(max_length=PATH_LENGTH)
    webhook_secret = EncryptedJSONField()
    # Of the webhook that Formwork added, and when one last called.
    webhook_id = models.CharField(max_length=40, blank=True)
    heard_at = models.DateTimeField(null=True)

    due_at = models.DateTimeField(default=timezone.now, db_index=True)
    leased_until = models.DateTimeField(default=timezone.now)
    looked_at = models.DateTimeField(null=True)
    failures = models.PositiveIntegerField(default=0)
    # Why git last failed, and why each of the three uses of the API did.
    error = models.TextField(blank=True)
    pull_request_error = models.TextField(blank=True)
    status_error = models.TextField(blank=True)
    webhook_error = models.TextField(blank=True)

    objects = RepositoryQuerySet.as_manager()

    class Meta:
        ordering = ["path"]
        constraints = [models.UniqueConstraint(fields=["connection", "path"], name="repository_path")]

    def __str__(self) -> str:
        return self.path

    @property
    def organization(self) -> Organization:
        return self.connection.organization

    @property
    def is_awaited(self) -> bool:
        return self.due_at <= timezone.now()

    @property
    def troubles(self) -> list[str]:
        found = (self.error, self.pull_request_error, self.status_error)
        return list(dict.fromkeys(filter(None, found)))

    def page_of(self, *parts: Any) -> str:
        """On the host's site, if that is known."""
        if self.connection.kind == Kind.GIT:
            return ""
        is_scoped = parts and self.connection.kind == Kind.GITLAB
        return "/".join([self.connection.address + self.path, *["-"] * bool(is_scoped), *map(str, parts)])


class Source(models.Model):
    repository = models.ForeignKey(Repository, models.RESTRICT, related_name="%(class)ss")
    # Raised with each change of settings, so that work begun before it is not stored.
    revision = models.PositiveIntegerField(default=0)
    # Encrypted because the engine and OPA quote files.
    error = EncryptedJSONField(default=str)

    class Meta:
        abstract = True

    def is_current(self) -> bool:
        """Call in a transaction, which it then holds for."""
        same = type(self)._default_manager.filter(
            pk=self.pk, revision=self.revision, repository=self.repository_id
        )
        return same.select_for_update().exists()

    def note(self, **fields: Any) -> None:
        type(self)._default_manager.filter(pk=self.pk, revision=self.revision).update(**fields)


class ModuleSource(Source):
    module = models.OneToOneField(Module, models.CASCADE, primary_key=True, related_name="git")
    folder = models.CharField(max_length=PATH_LENGTH, blank=True)
    tag_prefix = models.CharField(max_length=REF_LENGTH, blank=True)
    follows_latest = models.BooleanField(default=False)
    # The latest version that the pin was moved to. If an admin moves it back, it stays there.
    followed = models.ForeignKey(ModuleVersion, models.SET_NULL, null=True, related_name="+")
    # How many workspaces a pull request is rehearsed on.
    sample_size = models.PositiveSmallIntegerField(default=0)

    @property
    def has_failed_tags(self) -> bool:
        return self.tags.filter(has_failed=True).exists()


class Tag(models.Model):
    """Each is dealt with once, so a version that an admin deletes stays deleted."""

    source = models.ForeignKey(ModuleSource, models.CASCADE, related_name="tags")
    name = models.CharField(max_length=REF_LENGTH)
    sha = models.CharField(max_length=40)
    version = models.OneToOneField(ModuleVersion, models.SET_NULL, null=True, related_name="tag")
    moved_to = models.CharField(max_length=40, blank=True)
    has_failed = models.BooleanField(default=False)
    error = EncryptedJSONField(default=str)
    # For a failure that may pass.
    retry_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["source", "name"], name="one_tag")]


class BranchSource(Source):
    # Empty for the repository's default.
    branch = models.CharField(max_length=REF_LENGTH, blank=True)
    # The commit last looked at, and a digest of the watched files as last taken.
    sha = models.CharField(max_length=40, blank=True)
    files = models.CharField(max_length=64, blank=True)

    class Meta:
        abstract = True


class WorkspaceSource(BranchSource):
    """Its folder is the workspace's working directory."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="git")
    other_paths = models.JSONField(default=list)
    plans_pull_requests = models.BooleanField(default=True)


class PolicySource(BranchSource):
    policy_set = models.OneToOneField(PolicySet, models.CASCADE, primary_key=True, related_name="git")
    folder = models.CharField(max_length=PATH_LENGTH, blank=True)


class StackSource(BranchSource):
    stack = models.OneToOneField(Stack, models.CASCADE, primary_key=True, related_name="git")
    folder = models.CharField(max_length=PATH_LENGTH, blank=True)


class CheckQuerySet(models.QuerySet["Check"]):
    def permitted(self, actor: User, action: Action) -> Self:
        of_workspace = Q(workspace__in=Workspace.objects.permitted(actor, Action.ADMINISTER))
        return self.filter(
            of_workspace | Q(repository__in=Repository.objects.permitted(actor, Action.ADMINISTER))
        )


class Check(Record):
    """What one commit means for one workspace, module or policy set. The host gets it as a commit status."""

    id_prefix = "check"
    repository = models.ForeignKey(Repository, models.CASCADE, related_name="checks")
    workspace = models.ForeignKey(Workspace, models.CASCADE, null=True, related_name="+")
    module = models.ForeignKey(Module, models.CASCADE, null=True, related_name="+")
    context = models.CharField(max_length=255)
    sha = models.CharField(max_length=40)
    branch = models.CharField(max_length=REF_LENGTH)
    pull_request = models.PositiveBigIntegerField(null=True)
    # The pull request touches nothing that is watched, so the host is told nothing.
    is_irrelevant = models.BooleanField(default=False)

    runs = models.ManyToManyField(Run, related_name="+")
    # Why there is no run.
    error = EncryptedJSONField(default=str)
    # Of a rehearsal: by workspace name, the faults in its answers.
    misfits = EncryptedJSONField(default=dict)

    # What the host was last told, and when to see whether that still holds.
    told = models.CharField(max_length=200, blank=True)
    due_at = models.DateTimeField(null=True, db_index=True)
    attempts = models.PositiveSmallIntegerField(default=0)

    objects = CheckQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]

    @property
    def pull_request_page(self) -> str:
        section = "merge_requests" if self.repository.connection.kind == Kind.GITLAB else "pull"
        return self.repository.page_of(section, self.pull_request)
