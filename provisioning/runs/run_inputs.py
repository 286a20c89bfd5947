"""What a run is given: its values, its environment and its engine."""

from dataclasses import dataclass

from engine.masking import Masker
from engine.programs import Program
from engine.values import Values
from provisioning.runs.models import Run
from provisioning.variables.models import Category
from provisioning.variables.precedence import effective
from provisioning.workspaces import engines
from provisioning.workspaces.models import Workspace


@dataclass(frozen=True)
class Inputs:
    values: Values
    ephemeral: set[str]
    environment: dict[str, str]
    masker: Masker


def inputs_of(run: Run) -> Inputs:
    workspace, declared = run.workspace, run.configuration.schema.inputs
    variables = effective(
        workspace.project, workspace, answers=run.answers, secret_answers=run.secret_answers
    )
    ranked, environment = variables.of(Category.TERRAFORM), variables.of(Category.ENVIRONMENT)
    if run.configuration.is_upload:
        # As in HCP Terraform, the variables of an ordinary run outrank all others.
        ranked |= run.answers
        facts = _facts_about(run)
        environment |= facts | {f"TF_VAR_{name}": fact for name, fact in facts.items()}
    given = {name: value for name, value in ranked.items() if run.configuration.declares(name)}
    hidden = [given.get(name, item.default) for name, item in declared.items() if item.sensitive]
    # A secret that has been replaced is still in state, and so in the next plan.
    state = workspace.current_state()
    return Inputs(
        values=given,
        ephemeral={name for name, item in declared.items() if item.ephemeral},
        environment=environment,
        masker=Masker(variables.secrets + hidden + (state.secrets if state else [])),
    )


def _facts_about(run: Run) -> dict[str, str]:
    """Configurations written for HCP Terraform read these."""
    workspace = run.workspace
    return {
        "TFC_RUN_ID": run.pk,
        "TFC_WORKSPACE_ID": workspace.pk,
        "TFC_WORKSPACE_NAME": workspace.name,
        "TFC_WORKSPACE_SLUG": f"{workspace.organization.name}/{workspace.name}",
        "TFC_PROJECT_ID": workspace.project_id,
        "TFC_PROJECT_NAME": workspace.project.name,
    }


def masker_of(workspace: Workspace) -> Masker:
    if newest := workspace.runs.order_by("-number").first():
        return inputs_of(newest).masker
    return Masker(effective(workspace.project, workspace).secrets)


def engine_for(run: Run) -> Program:
    configuration = run.configuration
    return engine_of(run.workspace, configuration.engine, configuration.schema.required_version)


def engine_of(workspace: Workspace | None, offerings_wish: str, required_version: str) -> Program:
    """An admin's choice for the workspace outranks that of its offering."""
    if workspace is None:
        return engines.choose(offerings_wish, required_version)
    last = workspace.runs.exclude(apply_started_at=None).order_by("-number").values_list("engine").first()
    return engines.choose(workspace.engine or offerings_wish, required_version, usual=last[0] if last else "")
