"""Carrying out a claimed plan or apply, and recording how it ended."""

import logging
import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext_noop

from engine import plans
from engine.errors import EngineError
from engine.limits import Limit
from engine.root_module import Failed, RootModule, StateBackend, root_module
from provisioning.runs.gate import apply_if_clear
from provisioning.runs.models import ResourceChange, Run, SavedPlan, Status
from provisioning.runs.queue import Claim
from provisioning.runs.recorder import Recorder
from provisioning.runs.transitions import move
from provisioning.variables.models import Category
from provisioning.variables.precedence import effective
from provisioning.workspaces.services import store_state, take_turn
from registry.models import content_of

logger = logging.getLogger(__name__)
_INTERNAL_FAULT = gettext_noop("Formwork itself failed. An admin can find the cause in the worker's output.")
_SHUT_DOWN = gettext_noop("Formwork was shut down during this run. What had been done is recorded.")


def carry_out(claim: Claim) -> None:
    run = claim.run
    is_plan = run.status == Status.PLANNING
    recorder = Recorder(run, *(("plan", Limit.PLAN_SECONDS) if is_plan else ("apply", Limit.APPLY_SECONDS)))
    with recorder.holding_the_lease():
        try:
            (_plan if is_plan else _apply)(claim, recorder)
        except EngineError as error:
            _end_badly(run, recorder, error)
        except Exception:
            logger.exception("Run %s failed inside Formwork.", run.pk)
            move(run, Status.ERRORED, errors=[{"summary": _INTERNAL_FAULT}])


def _plan(claim: Claim, recorder: Recorder) -> None:
    run, workspace = claim.run, claim.run.workspace
    version = run.configuration.module_version
    declared = version.schema.inputs
    variables = effective(
        workspace.project, workspace, answers=run.answers, secret_answers=run.secret_answers
    )
    inputs = {name: value for name, value in variables.of(Category.TERRAFORM).items() if name in declared}
    hidden = [inputs.get(name, item.default) for name, item in declared.items() if item.sensitive]
    run.environment, run.secrets = variables.of(Category.ENVIRONMENT), variables.secrets + hidden
    recorder.masker = run.masker.also([claim.token])
    state = workspace.current_state()
    try:
        with _open(claim, bytes(content_of(version).archive), recorder) as module:
            ephemeral = {name for name, item in declared.items() if item.ephemeral}
            module.write_inputs(inputs, ephemeral, run.configuration.provider_blocks)
            module.init(fetch_modules=True)
            plan = module.plan(destroy=run.is_destroy)
            bundle = module.bundle() if plan else b""
    finally:
        _remove_folder(run)
    secrets = run.secrets + plans.marked_secrets(plan or {})
    changes = plans.resource_changes(plan or {}, recorder.masker.also(secrets))
    with transaction.atomic():
        take_turn(workspace)
        if recorder.wants_stop():
            raise Failed(0, [])
        planned = {"planned_at": timezone.now(), "planned_state": state, "environment": run.environment}
        if plan is None:
            move(run, Status.PLANNED_AND_FINISHED, **planned)
        elif move(run, Status.PLANNED, secrets=run.secrets, **planned):
            SavedPlan.objects.create(run=run, bundle=bundle)
            ResourceChange.objects.bulk_create(
                ResourceChange(run=run, steps_left=2 if change.action == "replace" else 1, **vars(change))
                for change in changes
            )
            apply_if_clear(run)


def _apply(claim: Claim, recorder: Recorder) -> None:
    run = claim.run
    recorder.masker = run.masker.also([claim.token])
    try:
        with _open(claim, bytes(SavedPlan.objects.get(run=run).bundle), recorder) as module:
            module.init(fetch_modules=False)
            module.apply()
    finally:
        # If this fails, the folder stays, and the state in it can be recovered by hand.
        for leftover in _folder(run).rglob("errored.tfstate"):
            store_state(run.workspace, leftover.read_bytes(), run_id=run.pk, masker=run.masker)
        _remove_folder(run)
    with transaction.atomic():
        run.changes.update(progress="done")
        move(run, Status.APPLIED)


def _open(claim: Claim, archive: bytes, recorder: Recorder) -> AbstractContextManager[RootModule]:
    run = claim.run
    version = run.configuration.module_version
    return root_module(
        archive,
        _folder(run),
        content_of(version).subfolder,
        providers=[(provider.source, provider.constraint) for provider in version.schema.providers],
        backend=StateBackend(f"{settings.INTERNAL_URL}/state/{run.pk}", claim.token),
        variables=run.environment,
        watcher=recorder,
    )


def _folder(run: Run) -> Path:
    return settings.DATA_DIR / "runs" / run.pk


def _remove_folder(run: Run) -> None:
    shutil.rmtree(_folder(run), ignore_errors=True)


def _end_badly(run: Run, recorder: Recorder, failure: EngineError) -> None:
    if recorder.stopped:
        by_a_person = Run.objects.filter(pk=run.pk).exclude(stopped_by=None).exists()
        move(run, Status.CANCELED, errors=[] if by_a_person else [{"summary": _SHUT_DOWN}])
        return
    mask = recorder.masker.mask
    errors = [
        {
            "summary": mask(error.summary),
            "detail": mask(error.rule_message or error.detail),
            "address": mask(error.address),
        }
        for error in (failure.errors if isinstance(failure, Failed) else [])
    ]
    if recorder.timed_out:
        errors = [{"summary": f"The {recorder.phase} took longer than the limit ({recorder.time_limit})."}]
    move(run, Status.ERRORED, errors=errors or [{"summary": mask(str(failure))}])
