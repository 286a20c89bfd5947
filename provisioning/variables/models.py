from typing import Self

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from core.encryption import EncryptedBytesField, EncryptedJSONField
from core.models import Organization, Project, Record, User
from core.roles import Action
from engine import values
from provisioning.workspaces.models import Workspace

Scope = Organization | Project | Workspace
KEY_LENGTH = 255


class Category(models.TextChoices):
    TERRAFORM = "terraform", _("Terraform variable")
    ENVIRONMENT = "env", _("Environment variable")


class VariableQuerySet(models.QuerySet["Variable"]):
    def permitted(self, actor: User, action: Action) -> Self:
        return self.filter(
            Q(organization__in=Organization.objects.permitted(actor, Action.ADMINISTER))
            | Q(project__in=Project.objects.permitted(actor, Action.ADMINISTER))
            | Q(workspace__in=Workspace.objects.permitted(actor, Action.ADMINISTER))
        )


class Variable(Record):
    """Belongs to exactly one of an organization, a project and a workspace."""

    id_prefix = "var"
    organization = models.ForeignKey(Organization, models.CASCADE, null=True, related_name="variables")
    project = models.ForeignKey(Project, models.CASCADE, null=True, related_name="variables")
    workspace = models.ForeignKey(Workspace, models.CASCADE, null=True, related_name="variables")
    category = models.CharField(max_length=20, choices=Category.choices)
    key = models.CharField(max_length=KEY_LENGTH)
    # The value itself, not HCL text. `hcl` says that it was typed as an expression.
    value = EncryptedJSONField()
    hcl = models.BooleanField(default=False)
    # The expression as it was typed, so that a script reads back what it wrote.
    source = EncryptedBytesField(null=True)
    sensitive = models.BooleanField(default=False)
    description = models.CharField(max_length=500, blank=True)
    # Set through the order form rather than by an admin.
    is_answer = models.BooleanField(default=False)

    objects = VariableQuerySet.as_manager()

    class Meta:
        ordering = ["-category", "key"]
        constraints = [
            models.CheckConstraint(
                condition=Q(organization__isnull=False, project=None, workspace=None)
                | Q(organization=None, project__isnull=False, workspace=None)
                | Q(organization=None, project=None, workspace__isnull=False),
                name="variable_has_one_scope",
            ),
            *(
                models.UniqueConstraint(fields=[scope, "category", "key"], name=f"{scope}_variable_key")
                for scope in ("organization", "project", "workspace")
            ),
        ]

    def __str__(self) -> str:
        return self.key

    @property
    def scope(self) -> Scope:
        scope = self.workspace or self.project or self.organization
        assert scope is not None
        return scope

    @property
    def text(self) -> str:
        if not self.hcl:
            return values.as_text(self.value)
        return bytes(self.source).decode() if self.source else values.dumps(self.value)


def organization_of(scope: Scope) -> Organization:
    return scope if isinstance(scope, Organization) else scope.organization
