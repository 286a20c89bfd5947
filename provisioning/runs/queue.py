"""The database is the queue: claiming a phase, holding its lease, and sweeping up what was lost."""

from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet, Sum
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.utils.translation import gettext_noop

from core.identifiers import digest, new_secret
from provisioning.runs.models import QUEUED, RUNNING, Run, Status, Worker
from provisioning.runs.transitions import move, wake_a_worker
from provisioning.workspaces.services import take_turn

HEARTBEAT = timedelta(seconds=5)
LEASE = timedelta(seconds=45)
SWEEP_EVERY = timedelta(seconds=3)
_LOST = {
    Status.PLANNING: gettext_noop("The worker stopped while checking. Nothing was changed, so try again."),
    Status.APPLYING: gettext_noop(
        "The worker stopped while making changes. Some may have been made without being recorded. "
        "Ask an admin to compare the log with the list of resources before you try again."
    ),
}


@dataclass(frozen=True)
class Claim:
    run: Run
    token: str


def claim_next() -> Claim | None:
    """The claim is committed before the engine starts, so a plan is never applied twice."""
    for run in _claimable().order_by("status_at")[:20]:
        token, token_digest = new_secret()
        now = timezone.now()
        lease = {"token_digest": token_digest, "heartbeat_at": now}
        with transaction.atomic():
            if take_turn(run.workspace).locked_by_id:
                continue
            if run.status == Status.PLAN_QUEUED:
                claimed = move(run, Status.PLANNING, **lease)
            else:
                claimed = move(run, Status.APPLYING, apply_started_at=now, **lease)
        if claimed:
            return Claim(run, token)
    return None


def run_with_token(run_id: str, token: str) -> Run | None:
    run = Run.objects.filter(pk=run_id, status__in=RUNNING).first()
    return run if run and constant_time_compare(run.token_digest, digest(token)) else None


def report_worker(name: str, slots: int) -> None:
    Worker.objects.update_or_create(name=name, defaults={"slots": slots, "seen_at": timezone.now()})


def forget_worker(name: str) -> None:
    Worker.objects.filter(name=name).delete()


def live_slots() -> int:
    return (
        Worker.objects.filter(seen_at__gt=timezone.now() - LEASE).aggregate(slots=Sum("slots"))["slots"] or 0
    )


def running() -> QuerySet[Run]:
    return Run.objects.filter(status__in=RUNNING)


def interrupt_all() -> None:
    """For shutdown: each engine saves its state and stops."""
    running().filter(stop_requested_at=None).update(stop_requested_at=timezone.now())


def sweep() -> None:
    now = timezone.now()
    for run in running().filter(heartbeat_at__lt=now - LEASE):
        end_as_lost(run)
    Worker.objects.filter(seen_at__lt=now - LEASE).delete()
    overdue = _claimable().filter(status_at__lt=now - SWEEP_EVERY).count()
    for _ in range(min(overdue, live_slots() - running().count())):
        wake_a_worker()


def end_as_lost(run: Run) -> None:
    move(run, Status.ERRORED, errors=[{"summary": _LOST[Status(run.status)]}])


def _claimable() -> QuerySet[Run]:
    return Run.objects.filter(status__in=QUEUED, workspace__locked_by=None)
