"""The one Celery task. It claims a phase and hands it to a supervisor that can outlive the worker."""

import gc
import logging
import os
import signal
from typing import NoReturn

from celery import shared_task
from django.db import connections

from provisioning.runs.outages import riding_out_an_outage
from provisioning.runs.phases import carry_out
from provisioning.runs.policy_rechecks import recheck_next
from provisioning.runs.queue import Claim, claim_next
from provisioning.runs.transitions import LOOK_TASK
from provisioning.runs.workers import worker_name

logger = logging.getLogger(__name__)
_OPEN_FILES = 4096


@shared_task(name=LOOK_TASK)
def look() -> None:
    claim = None
    with riding_out_an_outage():
        if not (claim := claim_next(worker_name(os.getppid()))):
            recheck_next()
    connections.close_all()
    if claim is None:
        return
    # A fork starts in milliseconds, where a new interpreter would load Django for every phase.
    supervisor = os.fork()
    if supervisor == 0:
        _supervise(claim)
    # Waiting keeps this worker slot taken, which is what limits how many engines run at once.
    os.waitpid(supervisor, 0)


def outlive_the_worker() -> None:
    # A handler rather than SIG_IGN, which the engine would inherit.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)


def _supervise(claim: Claim) -> NoReturn:
    try:
        os.setsid()
        outlive_the_worker()
        # Holding the pool's pipes would stop Celery from noticing that its process has died.
        # The objects that owned them are frozen, or collecting one would close its number's new file.
        gc.freeze()
        os.closerange(3, _OPEN_FILES)
        carry_out(claim)
    except BaseException:
        logger.exception("The supervisor of run %s failed.", claim.run.pk)
    finally:
        os._exit(0)
