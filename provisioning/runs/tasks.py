"""The one Celery task. It claims a phase and hands it to a supervisor that can outlive the worker."""

import logging
import os
import signal
from typing import NoReturn

from celery import shared_task
from django.db import connections

from provisioning.runs.models import Run
from provisioning.runs.phases import carry_out
from provisioning.runs.queue import Claim, claim_next, end_as_lost
from provisioning.runs.transitions import LOOK_TASK

logger = logging.getLogger(__name__)
_OPEN_FILES = 4096


@shared_task(name=LOOK_TASK)
def look() -> None:
    claim = claim_next()
    if claim is None:
        return
    # A fork starts in milliseconds, where a new interpreter would load Django for every phase.
    connections.close_all()
    supervisor = os.fork()
    if supervisor == 0:
        _supervise(claim)
    # Waiting keeps this worker slot taken, which is what limits how many engines run at once.
    os.waitpid(supervisor, 0)
    if abandoned := Run.objects.filter(pk=claim.run.pk, status=claim.run.status).first():
        end_as_lost(abandoned)


def _supervise(claim: Claim) -> NoReturn:
    try:
        os.setsid()
        # A handler rather than SIG_IGN, which the engine would inherit.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        # Holding the pool's pipes would stop Celery from noticing that its process has died.
        os.closerange(3, _OPEN_FILES)
        carry_out(claim)
    except BaseException:
        logger.exception("The supervisor of run %s failed.", claim.run.pk)
    finally:
        os._exit(0)
