"""A run reading the outputs that are shared with its workspace."""

from typing import Any

from django.db.models import OuterRef, Subquery
from django.dispatch import receiver

from core import audit
from core.events import Kind, happened
from engine.state import outputs_only, secrets_among
from provisioning.chains.models import OutputShare, ReadableStates
from provisioning.runs.models import Run, Status
from provisioning.runs.run_inputs import gathering_secrets
from provisioning.workspaces.models import StateVersion, Workspace


@receiver(happened, sender=Kind.RUN_MOVED)
def _fix_what_it_may_read(subject: Run, **_signal: Any) -> None:
    if subject.status != Status.PLANNING:
        return
    states = StateVersion.objects.filter(workspace=OuterRef("workspace"), is_set_aside=False)
    shares = OutputShare.objects.live().filter(consumer=subject.workspace_id)
    current = Subquery(states.order_by("-number").values("pk")[:1])
    if found := dict(shares.annotate(state=current).values_list("workspace", "state")):
        ReadableStates.objects.update_or_create(run=subject, defaults={"by_workspace": found})


@receiver(gathering_secrets)
def _secrets_it_may_read(run: Run, **_signal: Any) -> list[Any]:
    """The engine may drop an output's sensitive mark on the way."""
    states = StateVersion.objects.filter(pk__in=list(filter(None, _readable_states(run).values())))
    return [secrets_among(state.outputs, state.secrets) for state in states.only("outputs", "secrets")]


def shared_with(run: Run, **lookup: str) -> Workspace | None:
    """The workspace, if it shared its outputs when the run began to plan, and still does."""
    shares = OutputShare.objects.live().filter(consumer=run.workspace_id)
    sharing = Workspace.objects.filter(pk__in=shares.values("workspace"))
    return sharing.filter(pk__in=list(_readable_states(run))).filter(**lookup).first()


def state_for(run: Run, workspace: Workspace) -> StateVersion | None:
    """Of a workspace that `shared_with` gave."""
    states = workspace.state_versions.defer("content", "resources")
    return states.filter(pk=_readable_states(run)[workspace.pk]).first()


def read_outputs(run: Run, state: StateVersion) -> bytes:
    """A state file with no resources, of a state that `state_for` gave."""
    workspace = state.workspace
    detail = {"consumer": run.workspace.name, "run": run.pk, "state_version": state.number}
    audit.record(None, workspace.organization, "output.read", workspace, **detail)
    return outputs_only(state.outputs, serial=state.serial, lineage=state.lineage)


def _readable_states(run: Run) -> dict[str, str | None]:
    return ReadableStates.objects.filter(run=run).values_list("by_workspace", flat=True).first() or {}
