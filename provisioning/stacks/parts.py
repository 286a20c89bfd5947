"""Starting the run of one component. Call all of it while holding the deployment."""

import hashlib
import secrets
from typing import Any
from uuid import uuid4

from django.db import transaction

from core import audit
from core.errors import Refused
from core.identifiers import NAME_LENGTH
from engine import tools
from engine.errors import EngineError
from engine.stacks import roots
from engine.stacks.evaluation import Outputs
from provisioning.runs.models import FROM_A_STACK, Purpose, Run
from provisioning.runs.services import RunOptions, queue_as_the_portal
from provisioning.stacks.models import Deployment, Part
from provisioning.stacks.steps import Step
from provisioning.workspaces.models import Upload, Workspace
from provisioning.workspaces.services import archive, take_turn


def outputs_of(steps: dict[str, Step], components: list[str]) -> Outputs:
    states = {name: part.workspace.current_state() for name in components if (part := steps[name].part)}
    return {name: state.outputs if state else {} for name, state in states.items()}


def root_for(deployment: Deployment, step: Step, steps: dict[str, Step]) -> roots.Root | str:
    """Or why there is none. It packs files, so make it before the transaction."""
    version, outputs = deployment.version, outputs_of(steps, step.after)
    try:
        return roots.root_of(version.package, version.archive(), step.component, deployment.inputs, outputs)
    except EngineError as error:
        return str(error)


def start(deployment: Deployment, step: Step, root: roots.Root | str | None) -> None:
    """A removal has no root: it runs what was last applied."""
    part = step.part or Part.objects.create(
        deployment=deployment, component=step.component, workspace=_new_workspace(deployment, step.component)
    )
    part.round, part.run, part.error, part.objections = deployment.round, None, "", []
    try:
        with transaction.atomic():
            if isinstance(root, str):
                raise Refused(root)
            part.run = _build(deployment, part, root, step.after) if root else _destroy(deployment, part)
    except Refused as refusal:
        part.error = str(refusal)
    part.save()
    if part.run is None and not part.error:
        part.delete()


def _new_workspace(deployment: Deployment, component: str) -> Workspace:
    stack, order, project = deployment.stack, deployment.order, deployment.project
    name = f"{order.name if order else f'{stack.name}-{deployment.name}'}-{component}"[: NAME_LENGTH - 7]
    if Workspace.objects.filter(
        organization=project.organization, name__iexact=name, archived_at=None
    ).exists():
        name += f"-{secrets.token_hex(3)}"
    workspace = project.workspaces.create(
        organization=project.organization,
        name=name,
        owner=order.owner if order else stack.owner,
        team=order.team if order else None,
        is_no_code=False,
        is_component=True,
        part_of=order,
        # Only it can repeat a provider with for_each.
        engine=tools.OPENTOFU,
    )
    audit.record(None, project.organization, "workspace.create", workspace, stack=stack.name)
    return workspace


def _build(deployment: Deployment, part: Part, root: roots.Root, needs: list[str]) -> Run:
    stack = deployment.stack
    claims = {"stack_id": stack.pk, "stack_name": stack.name, "deployment": deployment.name}
    configuration = part.workspace.configuration_versions.create(
        commit=deployment.version.commit,
        generated={"places": root.places, "audiences": root.audiences, "claims": claims, "needs": needs},
    )
    Upload.objects.create(
        configuration=configuration,
        archive=root.archive,
        sha256=hashlib.sha256(root.archive).hexdigest(),
        subfolder=roots.FOLDER,
        schema=root.schema.to_json(),
    )
    return queue_as_the_portal(
        configuration, Purpose.APPLY, answers=root.given, secret_answers=root.secret, **_on_behalf(deployment)
    )


def _destroy(deployment: Deployment, part: Part) -> Run | None:
    """None if there was nothing to destroy."""
    workspace = take_turn(part.workspace)
    if workspace.archived_at or archive(deployment.started_by, workspace):
        return None
    # Also a plan without changes, which may have brought a provider its new token.
    applies = workspace.runs.whole().shaping().filter(purpose=Purpose.APPLY)
    if (basis := applies.order_by("-number").first()) is None:
        raise Refused("It has a state, but was never applied here. Plan it again before you remove it.")
    declared, given = basis.configuration.schema.inputs, deployment.inputs.values
    # They were never stored.
    ephemeral = {name: given.get(name) for name, variable in declared.items() if variable.ephemeral}
    return queue_as_the_portal(
        basis.configuration,
        Purpose.DELETE,
        answers=basis.answers | ephemeral,
        secret_answers=basis.secret_answers,
        **_on_behalf(deployment),
    )


def _on_behalf(deployment: Deployment) -> dict[str, Any]:
    message = (
        deployment.request.message if deployment.request else deployment.version.commit.get("subject", "")
    )
    options = RunOptions(message, FROM_A_STACK, auto_apply=True, awaits_stack=True)
    return {"request_key": uuid4().hex, "options": options, "on_behalf_of": deployment.started_by}
