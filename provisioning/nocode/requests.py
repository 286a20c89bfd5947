"""What requesters do: order, change, upgrade, retry and delete.

The engine checks the answers before the transaction opens, so that it never holds the database.
Each request carries a key; sending the same one again returns the run that it made.
"""

from collections.abc import Callable

from django.db import IntegrityError, transaction
from django.utils.translation import gettext as _

from core.access import require
from core.errors import NotPermitted, Refused
from core.identifiers import as_typed
from core.models import Project, Team, User
from core.roles import Action
from engine.values import Values
from provisioning.nocode import standing
from provisioning.nocode.models import Offering, Order
from provisioning.nocode.questions import Questionnaire
from provisioning.nocode.verdicts import AnswersRefused
from provisioning.runs.gate import hold_notice, lock_notice
from provisioning.runs.models import RUNNING, Purpose, Run
from provisioning.runs.services import action_to_queue, cancel, queue_run, run_for_request
from provisioning.variables.services import store_answers
from provisioning.workspaces.models import Workspace
from provisioning.workspaces.services import archive, create_workspace, take_turn

QUESTIONS_FOR = {Purpose.CHANGE: standing.change_questions, Purpose.UPGRADE: standing.upgrade_questions}


def order(
    actor: User,
    offering: Offering,
    project: Project,
    *,
    name: str,
    answers: Values,
    request_key: str,
    auto_apply: bool = True,
    team: Team | None = None,
) -> Run:
    require(actor, Action.ORDER, offering)
    if not offering.projects_open_to(actor).filter(pk=project.pk).exists():
        raise NotPermitted
    if repeated := run_for_request(actor, request_key):
        return repeated
    questionnaire = standing.order_questions(offering, project)
    accepted = _accepted(questionnaire, answers)

    def create() -> Run:
        workspace = create_workspace(actor, project, name=name, auto_apply=auto_apply, team=team)
        Order.objects.create(workspace=workspace, offering=offering)
        return _queue(actor, workspace, Purpose.ORDER, questionnaire, accepted, request_key)

    return _once(actor, request_key, create)


def amend(
    actor: User,
    workspace: Workspace,
    purpose: Purpose,
    *,
    answers: Values,
    request_key: str,
    retrying: Run | None = None,
) -> Run:
    """Change or upgrade. `answers` is the whole set: one that is left out goes back to its default."""
    require(actor, Action.MANAGE, workspace)
    if repeated := run_for_request(actor, request_key):
        return repeated
    questionnaire = questions_to_amend(workspace, purpose, retrying)
    accepted = _accepted(questionnaire, answers)

    def create() -> Run:
        current = take_turn(workspace)
        now = QUESTIONS_FOR[purpose](current)
        if (now.version, now.basis) != (questionnaire.version, questionnaire.basis):
            raise Refused(_("The workspace changed a moment ago. Check your answers and submit again."))
        is_first = current.configuration_id is None and not current.runs.unfinished().exists()
        return _queue(
            actor, current, Purpose.ORDER if is_first else purpose, questionnaire, accepted, request_key
        )

    return _once(actor, request_key, create)


def questions_to_amend(workspace: Workspace, purpose: Purpose, retrying: Run | None) -> Questionnaire:
    questionnaire = QUESTIONS_FOR[purpose](workspace)
    questionnaire.also_secret = set(retrying.secret_answers if retrying else ())
    return questionnaire


def purpose_of_retry(run: Run) -> Purpose:
    return Purpose.UPGRADE if run.purpose == Purpose.UPGRADE else Purpose.CHANGE


def can_be_retried(run: Run) -> bool:
    """Only the newest run: an older one would undo what came after it."""
    ended_badly = run.is_finished and not run.has_succeeded and not run.workspace.archived_at
    newest = run.workspace.runs.exclude(purpose=Purpose.IMPORT).order_by("-number").values_list("pk").first()
    return ended_badly and newest == (run.pk,)


def retry(actor: User, run: Run) -> Run:
    """Ask again for exactly what a failed, cancelled or discarded run wanted."""
    require(actor, Action.MANAGE, run)
    request_key = f"retry-{run.pk}"
    if repeated := run_for_request(actor, request_key):
        return repeated
    if run.is_destroy or not can_be_retried(run):
        raise Refused(_("This run cannot be tried again."))
    purpose = purpose_of_retry(run)
    asked = questions_to_amend(run.workspace, purpose, run).questions
    answers = {name: value for name, value in run.answers.items() if name in asked}
    return amend(actor, run.workspace, purpose, answers=answers, request_key=request_key, retrying=run)


def destroy(
    actor: User, workspace: Workspace, purpose: Purpose, *, typed_name: str, answers: Values, request_key: str
) -> Run | None:
    """Delete, or queue a plain destroy. `answers` holds only ephemeral inputs, which are never kept.

    Returns None if the workspace managed nothing and was archived at once.
    """
    require(actor, action_to_queue(purpose), workspace)
    if repeated := run_for_request(actor, request_key):
        return repeated
    if as_typed(typed_name).lower() != workspace.name.lower():
        raise Refused(_("Type the name exactly: %(name)s") % {"name": workspace.name}, field="name")
    needs_engine = purpose == Purpose.DESTROY or bool(workspace.resources())
    ephemeral = _ephemeral_answers(standing.destroy_questions(workspace), answers) if needs_engine else {}

    def create() -> Run | None:
        current = take_turn(workspace)
        basis = standing.destroy_questions(current).basis
        assert basis is not None
        if purpose == Purpose.DELETE:
            if current.locked_by_id:
                raise Refused(lock_notice(current))
            if current.held_by_run:
                raise Refused(hold_notice())
            if current.runs.filter(status__in=RUNNING).exists():
                raise Refused(_("A run is in progress. Let it finish, or cancel it, before you delete."))
            for waiting in current.runs.unfinished().order_by("-number"):
                cancel(actor, waiting)
            if archive(actor, current):
                return None
        wanted = basis.lasting_answers | ephemeral
        secret = {*basis.secret_answers, *ephemeral}
        return queue_run(
            actor,
            basis.configuration,
            purpose,
            answers=wanted,
            secret_answers=secret,
            request_key=request_key,
        )

    with transaction.atomic():
        take_turn(workspace)
        return run_for_request(actor, request_key) or create()


def _ephemeral_answers(questionnaire: Questionnaire, given: Values) -> Values:
    """Only these are checked: today's settings must not stand in the way of a destroy."""
    ephemeral = {name for name, variable in questionnaire.version.schema.inputs.items() if variable.ephemeral}
    if not ephemeral:
        return {}
    verdict = questionnaire.judge(
        questionnaire.held | {name: given[name] for name in ephemeral & given.keys()}
    )
    if faults := {name: message for name, message in verdict.faults.items() if name in ephemeral}:
        raise AnswersRefused(faults)
    return {name: value for name, value in verdict.answers.items() if name in ephemeral}


def _accepted(questionnaire: Questionnaire, given: Values) -> Values:
    verdict = questionnaire.judge(given)
    if verdict.faults:
        raise AnswersRefused(verdict.faults)
    return verdict.answers


def _queue(
    actor: User,
    workspace: Workspace,
    purpose: Purpose,
    questionnaire: Questionnaire,
    answers: Values,
    key: str,
) -> Run:
    version, offering = questionnaire.version, workspace.order.offering
    configuration = workspace.configuration_versions.create(
        module_version=version, provider_blocks=offering.provider_blocks_for(version), engine=offering.engine
    )
    secret = questionnaire.secrets_among(answers)
    run = queue_run(actor, configuration, purpose, answers=answers, secret_answers=secret, request_key=key)
    if purpose == Purpose.ORDER:
        # Nothing has been applied yet, so there are no earlier answers to stand by.
        store_answers(workspace, run.lasting_answers, secret)
    return run


def _once(actor: User, request_key: str, create: Callable[[], Run]) -> Run:
    """A double click races itself; the loser gets the winner's run."""
    try:
        with transaction.atomic():
            return create()
    except (IntegrityError, Refused):
        if repeated := run_for_request(actor, request_key):
            return repeated
        raise
