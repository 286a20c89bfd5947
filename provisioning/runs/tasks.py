"""The Celery task for runs. It has the slot's supervisor claim a phase and carry it out."""

import os
from functools import cache, partial

from celery import shared_task

from provisioning.runs.outages import riding_out_an_outage
from provisioning.runs.phases import carry_out
from provisioning.runs.policy_rechecks import recheck_next
from provisioning.runs.queue import claim_next
from provisioning.runs.supervisors import Slot, outlive_the_worker
from provisioning.runs.transitions import LOOK_TASK
from provisioning.runs.workers import worker_name

__all__ = ["look", "outlive_the_worker"]


@shared_task(name=LOOK_TASK)
def look() -> None:
    _slot().take_a_turn()


@cache
def _slot() -> Slot:
    return Slot(partial(_do_what_is_next, worker_name(os.getppid())))


def _do_what_is_next(worker: str) -> None:
    claim = None
    with riding_out_an_outage():
        if not (claim := claim_next(worker)):
            recheck_next()
    if claim:
        carry_out(claim)
