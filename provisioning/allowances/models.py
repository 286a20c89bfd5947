from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from core.models import AdministeredQuerySet, Organization, Project, Record, Team
from provisioning.nocode.models import Offering
from provisioning.runs.guard_models import money_field
from provisioning.runs.models import Run
from provisioning.workspaces.models import Workspace


class LifetimeRule(models.Model):
    """For an offering or a project. Where both have one, the shorter of each number counts."""

    offering = models.OneToOneField(Offering, models.CASCADE, null=True, related_name="lifetime_rule")
    project = models.OneToOneField(Project, models.CASCADE, null=True, related_name="lifetime_rule")
    default_days = models.PositiveSmallIntegerField()
    maximum_days = models.PositiveSmallIntegerField(null=True)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(offering=None) ^ Q(project=None), name="lifetime_has_one_scope"
            )
        ]


class Countdown(models.Model):
    """What the scheduler has done about one end date. Another date starts it afresh."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="countdown")
    ends_at = models.DateTimeField()
    look_at = models.DateTimeField()
    # A person set it less than a day ahead, so it is not put off to make room for the reminder.
    is_short_by_choice = models.BooleanField(default=False)
    # The last reminder has gone out. Nothing is deleted without it.
    is_warned = models.BooleanField(default=False)
    # The destroy, until its outcome has been dealt with.
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    # Why it is still there, as last reported: sentences by language.
    trouble = models.JSONField(default=dict)


class Per(models.TextChoices):
    PERSON = "person", _("Each person")
    TEAM = "team", _("Each team")
    PROJECT = "project", _("Each project")


class Quota(Record):
    """How many workspaces of an offering. One that names a team or a project replaces the general one."""

    id_prefix = "quota"
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")
    offering = models.ForeignKey(Offering, models.CASCADE, related_name="quotas")
    per = models.CharField(max_length=10, choices=Per.choices)
    team = models.ForeignKey(Team, models.CASCADE, null=True, related_name="+")
    project = models.ForeignKey(Project, models.CASCADE, null=True, related_name="+")
    most = models.PositiveIntegerField()

    objects = AdministeredQuerySet.as_manager()

    class Meta:
        ordering = ["created_at", "pk"]

    def __str__(self) -> str:
        return str(self.team or self.project or self.get_per_display())


class PriceList(models.Model):
    """The admin's estimate of what an offering costs a month."""

    offering = models.OneToOneField(Offering, models.CASCADE, primary_key=True, related_name="price_list")
    # The same throughout an organization, so that amounts can be added and compared.
    currency = models.CharField(max_length=3)
    base = money_field()
    # By input: {"per_unit": amount} and {"options": {value: amount}}, with amounts as text.
    inputs = models.JSONField(default=dict)


class Cost(models.Model):
    """The estimate for what a workspace has applied, kept so that a project's can be summed at once."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="cost")
    monthly = money_field(null=True)
    # The prices have changed since.
    is_stale = models.BooleanField(default=False, db_index=True)
