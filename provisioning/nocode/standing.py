"""Where a no-code workspace stands, and so which questions each kind of request asks."""

from django.utils.translation import gettext as _

from core.errors import Refused
from core.models import Project
from provisioning.identity.inputs import is_credential_input
from provisioning.nocode.models import Offering
from provisioning.nocode.questions import Questionnaire
from provisioning.runs.models import BUILDING, SUCCEEDED, Purpose, Run, RunQuerySet
from provisioning.runs.run_inputs import variables_of
from provisioning.runs.services import require_open_for_runs
from provisioning.workspaces.models import Workspace
from registry.models import ModuleVersion


def building_runs(workspace: Workspace) -> RunQuerySet:
    """Newest first. A run that only plans, refreshes or targets has no part in where a workspace stands."""
    return Run.objects.whole().filter(workspace=workspace, purpose__in=BUILDING).order_by("-number")


def under_way(workspace: Workspace) -> RunQuerySet:
    return Run.objects.in_turn().unfinished().filter(workspace=workspace)


def applied_run(workspace: Workspace) -> Run | None:
    return building_runs(workspace).filter(status__in=SUCCEEDED).first()


def basis_run(workspace: Workspace) -> Run:
    """The answers to start from: the newest still on their way, else those applied, else the last tried."""
    runs = building_runs(workspace)
    return runs.unfinished().without_saved_plans().first() or applied_run(workspace) or runs[0]


def forgotten_inputs(basis: Run) -> list[str]:
    """Required ephemeral inputs that no variable supplies. Without a person, nothing can repeat the run."""
    inputs = basis.configuration.schema.inputs
    needed = [name for name, item in inputs.items() if item.ephemeral and item.required]
    supplied = variables_of(basis).supplied if needed else set()
    return [name for name in needed if name not in supplied and not is_credential_input(name)]


def upgrade_on_offer(workspace: Workspace) -> ModuleVersion | None:
    offering, applied = workspace.order.offering, workspace.configuration
    if applied is None or workspace.archived_at or not offering.enabled:
        return None
    return offering.version if offering.version_id != applied.module_version_id else None


def order_questions(offering: Offering, project: Project) -> Questionnaire:
    return Questionnaire(offering.version, offering.variables, project, engine=offering.engine)


def change_questions(workspace: Workspace) -> Questionnaire:
    require_open_for_runs(workspace)
    if under_way(workspace).filter(purpose=Purpose.UPGRADE).exists():
        raise Refused(_("An upgrade is under way. Let it finish, or cancel it, before you make a change."))
    questionnaire = present_questions(workspace)
    if questionnaire.version.is_revoked:
        message = _("Version %(version)s is revoked. This workspace can only be upgraded or deleted.")
        raise Refused(message % {"version": questionnaire.version.version})
    return questionnaire


def present_questions(workspace: Workspace) -> Questionnaire:
    """What a change would ask, whether or not one can be made now."""
    basis, offering = basis_run(workspace), workspace.order.offering
    # An order that never succeeded is tried again on the version now on offer, which may be the fix.
    starts_afresh = basis.is_finished and not basis.has_succeeded and offering.enabled
    return _questions(offering.version if starts_afresh else basis.configuration.published, basis)


def upgrade_questions(workspace: Workspace) -> Questionnaire:
    require_open_for_runs(workspace)
    version = upgrade_on_offer(workspace)
    if version is None:
        raise Refused(_("This workspace is already on the version on offer."))
    if under_way(workspace).exists():
        raise Refused(_("Another request is under way. Let it finish, or cancel it, before you upgrade."))
    return _questions(version, basis_run(workspace))


def destroy_questions(workspace: Workspace) -> Questionnaire:
    """Destroying uses what last touched the resources, even if that run failed halfway."""
    require_open_for_runs(workspace)
    runs = building_runs(workspace)
    basis = runs.shaping().first() or runs[0]
    return _questions(basis.configuration.published, basis)


def _questions(version: ModuleVersion, basis: Run) -> Questionnaire:
    workspace, offering = basis.workspace, basis.workspace.order.offering
    return Questionnaire(version, offering.variables, workspace.project, basis, offering.engine)
