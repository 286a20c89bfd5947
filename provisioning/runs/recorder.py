"""Following a running engine: its log, each resource's progress, the lease, and requests to stop."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import DatabaseError, connection, transaction
from django.db.models import F
from django.utils import timezone

from engine import events
from engine.limits import Limit
from provisioning.runs.models import Run
from provisioning.runs.queue import HEARTBEAT

logger = logging.getLogger(__name__)


class Recorder:
    """A database that is briefly away costs a delay in the log. It never disturbs the engine."""

    def __init__(self, run: Run, phase: str, time_limit: Limit) -> None:
        self.run, self.phase, self.time_limit = run, phase, time_limit
        self.masker = run.masker
        self.timed_out = False
        self.stopped = False
        self._leased = Run.objects.filter(pk=run.pk, status=run.status)
        self._deadline = time.monotonic() + time_limit.get()
        self._log_room = Limit.LOG_BYTES.get()
        self._unsaved: list[events.Event] = []

    def see(self, lines: list[str]) -> None:
        self._unsaved += map(events.parse, lines)
        self._save()

    def wants_stop(self) -> bool:
        self._save()
        self.timed_out = time.monotonic() > self._deadline
        with _riding_out_database_faults():
            self.stopped = self.stopped or not self._leased.filter(stop_requested_at=None).exists()
        return self.stopped or self.timed_out

    @contextmanager
    def holding_the_lease(self) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            while not done.wait(HEARTBEAT.total_seconds()):
                with _riding_out_database_faults():
                    self._leased.update(heartbeat_at=timezone.now())
            connection.close()

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _save(self) -> None:
        if not self._unsaved:
            return
        text = "".join(f"{self.masker.mask(event.text)}\n" for event in self._unsaved).encode(
            errors="replace"
        )
        with _riding_out_database_faults():
            with transaction.atomic():
                if self._log_room >= 0:
                    self.run.log_chunks.create(phase=self.phase, text=self._fitted(text))
                for event in self._unsaved:
                    if event.step:
                        self._save_step(event.step)
            self._log_room -= len(text)
            self._unsaved = []

    def _fitted(self, text: bytes) -> bytes:
        if len(text) <= self._log_room:
            return text
        return (
            text[: self._log_room] + f"\nThe log ends here ({Limit.LOG_BYTES}). The run goes on.\n".encode()
        )

    def _save_step(self, step: events.Step) -> None:
        change = self.run.changes.filter(address=self.masker.mask(step.address))
        if step.outcome == "done":
            change.update(steps_left=F("steps_left") - 1)
            change.filter(steps_left__lte=0).update(progress="done")
        else:
            change.update(progress=step.outcome)


@contextmanager
def _riding_out_database_faults() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        logger.warning("The database did not answer; trying again shortly: %s", error)
        connection.close()
