"""The one Celery task. It claims a phase and hands it to a supervisor."""

import os

from celery import shared_task

from provisioning.runs.outages import riding_out_an_outage
from provisioning.runs.policy_rechecks import recheck_next
from provisioning.runs.queue import claim_next
from provisioning.runs.supervisors import Slot
from provisioning.runs.transitions import LOOK_TASK
from provisioning.runs.workers import worker_name

_slot = Slot()


@shared_task(name=LOOK_TASK)
def look() -> None:
    claim = None
    with riding_out_an_outage():
        if not (claim := claim_next(worker_name(os.getppid()))):
            recheck_next()
    if claim:
        _slot.carry_out(claim)
