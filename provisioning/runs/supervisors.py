"""The process that carries out a worker slot's phases, and can outlive the worker."""

import gc
import logging
import os
import signal
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn

from django.db import connections

from provisioning.runs.phases import carry_out
from provisioning.runs.queue import Claim

logger = logging.getLogger(__name__)
_OPEN_FILES = 4096
# A fresh fork spends longer on copying pages than on a small phase, so it stays while work keeps coming.
_IDLE_SECONDS = 5
_MOST_PHASES = 200


class Slot:
    def __init__(self) -> None:
        self._supervisor: tuple[int, Connection] | None = None

    def carry_out(self, claim: Claim) -> None:
        """Returns when the phase or its supervisor has ended, which limits how many engines run at once."""
        pipe = self._hand_over(claim) or self._fork(claim)
        with suppress(EOFError, OSError):
            pipe.recv()

    def _hand_over(self, claim: Claim) -> Connection | None:
        """A supervisor answers before it begins, so one that does not answer has not touched the phase."""
        if self._supervisor is None:
            return None
        pid, pipe = self._supervisor
        with suppress(EOFError, OSError):
            pipe.send(claim)
            pipe.recv()
            return pipe
        pipe.close()
        self._supervisor = None
        os.waitpid(pid, 0)
        return None

    def _fork(self, claim: Claim) -> Connection:
        connections.close_all()
        ours, theirs = Pipe()
        # A fork starts in milliseconds, where a new interpreter would load Django.
        if (pid := os.fork()) == 0:
            _supervise(claim, theirs)
        theirs.close()
        self._supervisor = pid, ours
        return ours


def outlive_the_worker() -> None:
    # A handler rather than SIG_IGN, which the engine would inherit.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)


def _supervise(claim: Claim, pipe: Connection) -> NoReturn:
    try:
        os.setsid()
        outlive_the_worker()
        # Holding the pool's pipes would stop Celery from noticing that its process has died.
        # The objects that owned them are frozen, or collecting one would close its number's new file.
        gc.freeze()
        os.closerange(3, pipe.fileno())
        os.closerange(pipe.fileno() + 1, _OPEN_FILES)
        carry_out(claim)
        for _ in range(_MOST_PHASES - 1):
            connections.close_all()
            if (following := _next_claim(pipe)) is None:
                break
            carry_out(claim := following)
    except BaseException:
        logger.exception("The supervisor of run %s failed.", claim.run.pk)
    finally:
        os._exit(0)


def _next_claim(pipe: Connection) -> Claim | None:
    claim: Claim | None = None
    with suppress(EOFError, OSError):
        pipe.send("done")
        if pipe.poll(_IDLE_SECONDS):
            claim = pipe.recv()
            pipe.send("taken")
    return claim
