"""Starting a health check: a plan-only run of what was last applied."""

from uuid import uuid4

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from core import audit
from core.access import require
from core.errors import Refused
from core.models import User
from provisioning.nocode.labels import label_for
from provisioning.nocode.standing import applied_run, forgotten_inputs
from provisioning.runs.gate import hold_notice, lock_notice
from provisioning.runs.models import FROM_A_HEALTH_CHECK, SUCCEEDED, Purpose, Run, Status
from provisioning.runs.services import require_open_for_runs
from provisioning.runs.transitions import move
from provisioning.workspaces.models import ExecutionMode, UploadStatus, Workspace
from provisioning.workspaces.services import action_to_keep, take_turn

# Outside the numbers of a workspace's history. Numbers are unique, so it has one check at a time.
_NUMBER = 0


class Busy(Refused):
    """The reason will pass by itself."""


def under_way(workspace: Workspace) -> QuerySet[Run]:
    """A check's run is removed when it ends."""
    return Run.objects.filter(workspace=workspace, number=_NUMBER)


def basis_of(workspace: Workspace) -> Run:
    """The run whose configuration and answers a check plans. Refuses with why there can be no check now."""
    require_open_for_runs(workspace)
    if workspace.execution_mode == ExecutionMode.LOCAL:
        raise Refused(_("It runs on an engineer's own machine, so Formwork cannot check it."))
    if workspace.held_by_run:
        raise Refused(hold_notice())
    if workspace.locked_by_id:
        raise Busy(lock_notice(workspace))
    runs = workspace.runs.requests().order_by("-number")
    if runs.filter(status__in=(Status.APPLY_QUEUED, Status.APPLYING)).exists():
        raise Busy(_("Changes are being made. It can be checked when they are done."))
    shaping = runs.filter(~Q(apply_started_at=None) | Q(status__in=SUCCEEDED, refresh_only=False, targets=[]))
    if (last := shaping.first()) and not last.has_succeeded:
        raise Refused(_("The last request stopped partway. It can be checked once a request has succeeded."))
    basis = applied_run(workspace) if workspace.is_no_code else shaping.filter(purpose=Purpose.APPLY).first()
    if basis is None or last is None or (last.is_destroy and last.is_whole):
        raise Refused(_("Nothing has been built here, so there is nothing to check."))
    if basis.configuration.status != UploadStatus.UPLOADED:
        raise Refused(_("This configuration version has no files."))
    if missing := forgotten_inputs(basis):
        message = _("It cannot be checked, because Formwork never keeps the answer to: %(names)s.")
        raise Refused(message % {"names": ", ".join(map(label_for, missing))})
    return basis


def why_not_now(workspace: Workspace) -> str:
    try:
        basis_of(workspace)
    except Refused as refusal:
        return str(refusal)
    return ""


@transaction.atomic
def check_now(actor: User, workspace: Workspace) -> None:
    require(actor, action_to_keep(workspace), workspace)
    if start(take_turn(workspace)):
        audit.record(actor, workspace.organization, "workspace.check_health", workspace)


def start(workspace: Workspace) -> Run | None:
    """Call while it is the workspace's turn. None if a check is already under way."""
    basis = basis_of(workspace)
    if under_way(workspace).exists():
        return None
    run = workspace.runs.create(
        number=_NUMBER,
        configuration=basis.configuration,
        purpose=Purpose.CHANGE if workspace.is_no_code else Purpose.APPLY,
        created_by=User.objects.portal(),
        request_key=uuid4().hex,
        answers=basis.answers,
        secret_answers=basis.secret_answers,
        source=FROM_A_HEALTH_CHECK,
        plan_only=True,
        auto_apply=False,
    )
    move(run, Status.PLAN_QUEUED)
    return run


def withdraw(workspace: Workspace) -> None:
    """What it would compare against is out of date. Call while it is the workspace's turn."""
    for run in under_way(workspace):
        if run.status == Status.PLANNING:
            Run.objects.filter(pk=run.pk).update(stop_requested_at=timezone.now())
        else:
            move(run, Status.CANCELED)
