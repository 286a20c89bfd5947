from typing import Any, ClassVar, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower
from django.utils import timezone

from core.identifiers import NAME_LENGTH, as_typed, new_id
from core.roles import ON_PROJECT, Action, Role, roles_for


class Record(models.Model):
    """A row with a public, unguessable id."""

    id_prefix: ClassVar[str]
    id = models.CharField(primary_key=True, max_length=32, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        abstract = True

    def save(self, **options: Any) -> None:
        self.id = self.id or new_id(self.id_prefix)
        super().save(**options)


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, email: str | None) -> "User":
        return self.get(email=User.normalize_username(email or ""))


class User(Record, AbstractBaseUser):
    id_prefix = "user"
    email = models.EmailField(unique=True)
    name = models.CharField(max_length=150, blank=True)
    is_active = models.BooleanField(default=True)
    # May create organizations. It gives no access to those of other people.
    is_site_admin = models.BooleanField(default=False)

    USERNAME_FIELD = EMAIL_FIELD = "email"
    objects: ClassVar[UserManager] = UserManager()

    def __str__(self) -> str:
        return self.name or self.email

    @property
    def speaks_for_organization(self) -> bool:
        return False

    @classmethod
    def normalize_username(cls, username: Any) -> Any:
        return as_typed(username).lower()


class OrganizationQuerySet(models.QuerySet["Organization"]):
    def permitted(self, actor: User, action: Action) -> Self:
        memberships = Membership.objects.filter(user=actor)
        if action is not Action.VIEW:
            memberships = memberships.filter(is_admin=True)
        return self.filter(pk__in=memberships.values("organization"))


class Organization(Record):
    id_prefix = "org"
    # `name` is for addresses and `title` for people.
    name = models.CharField(max_length=NAME_LENGTH)
    title = models.CharField(max_length=150)

    objects = OrganizationQuerySet.as_manager()

    class Meta:
        ordering = ["title"]
        constraints = [models.UniqueConstraint(Lower("name"), name="organization_name")]

    def __str__(self) -> str:
        return self.title


class AdministeredQuerySet(models.QuerySet[Any]):
    """For rows that only their organization's admins may see or touch."""

    def permitted(self, actor: User, action: Action) -> Self:
        return self.filter(organization__in=Organization.objects.permitted(actor, Action.ADMINISTER))


class Membership(Record):
    id_prefix = "ou"
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    is_admin = models.BooleanField(default=False)

    objects = AdministeredQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["organization", "user"], name="one_membership")]

    def __str__(self) -> str:
        return str(self.user)


class Team(Record):
    id_prefix = "team"
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="teams")
    name = models.CharField(max_length=NAME_LENGTH)
    members = models.ManyToManyField(User, related_name="teams")

    objects = AdministeredQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint("organization", Lower("name"), name="team_name")]

    def __str__(self) -> str:
        return self.name


class ProjectQuerySet(models.QuerySet["Project"]):
    def permitted(self, actor: User, action: Action) -> Self:
        return self.with_role(actor, roles_for(action, ON_PROJECT))

    def with_role(self, actor: User, roles: list[Role]) -> Self:
        grants = Grant.objects.filter(Q(user=actor) | Q(team__in=actor.teams.all()), role__in=roles)
        administered = Organization.objects.permitted(actor, Action.ADMINISTER)
        return self.filter(Q(pk__in=grants.values("project")) | Q(organization__in=administered))


class Project(Record):
    id_prefix = "prj"
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="projects")
    name = models.CharField(max_length=NAME_LENGTH)
    description = models.TextField(blank=True)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint("organization", Lower("name"), name="project_name")]

    def __str__(self) -> str:
        return self.name


class GrantQuerySet(models.QuerySet["Grant"]):
    def permitted(self, actor: User, action: Action) -> Self:
        return self.filter(project__in=Project.objects.permitted(actor, Action.ADMINISTER))


class Grant(Record):
    """A role in a project, held by one person or one team."""

    id_prefix = "tprj"
    project = models.ForeignKey(Project, models.CASCADE, related_name="grants")
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="grants")
    team = models.ForeignKey(Team, models.CASCADE, null=True, related_name="grants")
    role = models.CharField(max_length=20, choices=Role.choices)

    objects = GrantQuerySet.as_manager()

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(user=None) ^ Q(team=None), name="grant_has_one_holder"),
            models.UniqueConstraint(fields=["project", "user", "role"], name="one_user_grant"),
            models.UniqueConstraint(fields=["project", "team", "role"], name="one_team_grant"),
        ]

    def __str__(self) -> str:
        return f"{self.user or self.team}: {self.role}"


class Invitation(Record):
    id_prefix = "inv"
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="invitations")
    email = models.EmailField()
    secret_digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    invited_by = models.ForeignKey(User, models.CASCADE, related_name="+")
    is_admin = models.BooleanField(default=False)
    team = models.ForeignKey(Team, models.SET_NULL, null=True, related_name="+")
    project = models.ForeignKey(Project, models.SET_NULL, null=True, related_name="+")
    role = models.CharField(max_length=20, choices=Role.choices, default=Role.REQUESTER)

    objects = AdministeredQuerySet.as_manager()

    def __str__(self) -> str:
        return self.email


class ApiToken(Record):
    id_prefix = "at"
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    description = models.CharField(max_length=200)
    secret_digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.description


class SignInCounter(models.Model):
    """Recent attempts to sign in. The key is a keyed hash, because people mistype passwords as addresses."""

    key = models.CharField(primary_key=True, max_length=64)
    attempts = models.IntegerField(default=0)
    expires_at = models.DateTimeField(db_index=True)


class AuditEvent(models.Model):
    """Names are copied in, so that the record outlives what it is about."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="audit_events")
    created_at = models.DateTimeField(default=timezone.now)
    actor = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    action = models.CharField(max_length=60)
    target_id = models.CharField(max_length=32)
    target_name = models.TextField()
    detail = models.JSONField(default=dict)

    objects = AdministeredQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]


class Installation(models.Model):
    """The single row that says how far first set-up has come, and which keys go with this database."""

    setup_digest = models.CharField(max_length=64, blank=True)
    wants_examples = models.BooleanField(default=False)
    has_examples = models.BooleanField(default=False)
    # Fingerprints, never keys. Every process writes with the key named here.
    encryption_key_id = models.CharField(max_length=16, blank=True)
    # Keys that were rotated out, and that some values may still need.
    earlier_key_ids = models.JSONField(default=list)
    secret_key_id = models.CharField(max_length=16, blank=True)
