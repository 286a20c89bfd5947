"""The ways in which a workspace can need attention, each as a filter."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import BooleanField, Count, ExpressionWrapper, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import Exact
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django_stubs_ext import StrOrPromise

from core.access import can
from core.errors import NotPermitted
from core.models import Organization, Project, User
from core.roles import Action
from provisioning.runs.models import Awaits, Run, Status
from provisioning.workspaces.models import Workspace

EXPIRING_WITHIN = timedelta(days=7)


@dataclass(frozen=True)
class Condition:
    name: str
    label: StrOrPromise
    meaning: StrOrPromise
    tone: str
    holds: Callable[[], Q]
    # The bulk actions that fit it.
    actions: tuple[str, ...]


def _failed() -> Q:
    """No later request has made it good, or is trying to."""
    harmless = Q(status__in=(Status.DISCARDED, Status.CANCELED), apply_started_at=None)
    last = Run.objects.requests().filter(workspace=OuterRef("pk")).exclude(harmless).order_by("-number")
    return Q(Exact(Subquery(last.values("status")[:1]), Status.ERRORED))


def _waiting() -> Q:
    return Q(
        pk__in=Run.objects.filter(status=Status.PLANNED).exclude(awaits=Awaits.STACK).values("workspace")
    ) | ~Q(held_by_run="")


def _outdated() -> Q:
    is_pinned = Q(configuration__module_version=F("order__offering__version"))
    return Q(order__offering__enabled=True, configuration__isnull=False) & ~is_pinned


_ALL = [
    Condition(
        "failed",
        _("Failed"),
        _("The last request failed."),
        "bad",
        _failed,
        ("retry",),
    ),
    Condition(
        "waiting", _("Waiting"), _("Nothing happens until someone decides."), "act", _waiting, ("discard",)
    ),
    Condition(
        "drifted",
        _("Changed outside"),
        _("What exists is no longer what was applied."),
        "act",
        lambda: Q(assessment__is_drifted=True),
        ("restore", "check"),
    ),
    Condition(
        "unhealthy",
        _("A check fails"),
        _("Something that the module checks for does not hold."),
        "bad",
        lambda: Q(assessment__is_failing=True),
        ("check",),
    ),
    Condition(
        "unassessed",
        _("Health unknown"),
        _("The last health check did not finish."),
        "bad",
        lambda: Q(assessment__is_unfinished=True),
        ("check",),
    ),
    Condition(
        "expiring",
        _("Expiring"),
        _("Due to be deleted within 7 days, or overdue."),
        "act",
        lambda: Q(expires_at__lte=timezone.now() + EXPIRING_WITHIN, is_protected=False),
        ("extend",),
    ),
    Condition("outdated", _("Outdated"), _("Not on the version on offer."), "info", _outdated, ("check",)),
]
CONDITIONS = {condition.name: condition for condition in _ALL}


def administers_in(actor: User, organization: Organization) -> bool:
    projects = Project.objects.permitted(actor, Action.ADMINISTER).filter(organization=organization)
    return projects.exists() or can(actor, Action.ADMINISTER, organization)


def require_an_admin(actor: User, organization: Organization) -> None:
    if not administers_in(actor, organization):
        raise NotPermitted


def fleet_of(actor: User, organization: Organization) -> QuerySet[Workspace]:
    """The live workspaces that she administers. Refuses someone who administers no project."""
    require_an_admin(actor, organization)
    own = Workspace.objects.permitted(actor, Action.ADMINISTER)
    return own.filter(organization=organization, archived_at=None)


def counts_in(fleet: QuerySet[Workspace]) -> dict[str, int]:
    """By condition, with `total` and `assessed`."""
    counts = {name: Count("pk", filter=condition.holds()) for name, condition in CONDITIONS.items()}
    return fleet.aggregate(total=Count("pk"), assessed=Count("assessment"), **counts)


def marked(workspaces: QuerySet[Workspace]) -> QuerySet[Workspace]:
    """With `is_drifted`, `is_unhealthy` and `is_expiring`, for a list."""
    live = Q(archived_at=None)
    marks = {name: live & CONDITIONS[name].holds() for name in ("drifted", "unhealthy", "expiring")}
    return workspaces.annotate(
        **{f"is_{name}": ExpressionWrapper(mark, BooleanField()) for name, mark in marks.items()}
    )
