"""The one gate between a plan and its apply, and what keeps any phase from starting."""

from django.utils.translation import gettext as _

from core.events import Kind, announce
from provisioning.runs import policy_checks
from provisioning.runs.models import Purpose, Run, Status
from provisioning.runs.transitions import move
from provisioning.workspaces.models import Workspace


def lock_notice(workspace: Workspace) -> str:
    return _("%(person)s has locked this workspace. Nothing runs until an admin unlocks it.") % {
        "person": workspace.locked_by
    }


def hold_notice() -> str:
    return _("A run was cut off. Nothing else runs until an admin has checked what it created.")


def obstacles(run: Run, workspace: Workspace) -> list[str]:
    """A lock stops every run. A hold lets through only the imports that resolve it."""
    found = [lock_notice(workspace)] if workspace.locked_by_id else []
    return found + ([hold_notice()] if workspace.held_by_run and run.purpose != Purpose.IMPORT else [])


def may_start(run: Run, workspace: Workspace) -> bool:
    return not obstacles(run, workspace)


def reasons_to_wait(run: Run) -> list[str]:
    """Why this planned run may not apply yet, each a sentence that the reader can act on."""
    workspace = Workspace.objects.get(pk=run.workspace_id)
    state = workspace.current_state()
    reasons = []
    if not run.auto_apply and run.confirmed_by_id is None:
        reasons.append(_("Nothing happens until this plan is confirmed."))
    reasons += policy_checks.reasons_to_wait(run)
    reasons += obstacles(run, workspace)
    if run.planned_state_id != (state.pk if state else None):
        reasons.append(_("The workspace has changed since this plan was made. Discard it and try again."))
    return reasons


def apply_if_clear(run: Run) -> None:
    if run.status == Status.PLANNED and not reasons_to_wait(run):
        move(run, Status.APPLY_QUEUED)


def receive(run: Run) -> None:
    """For a plan that has just been made."""
    apply_if_clear(run)
    if run.status == Status.PLANNED:
        announce(Kind.RUN_WAITING, run.workspace.organization_id, run, approvers=[])
