"""Following a running engine: its log, the journal of its steps, the lease, and requests to stop."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import Q
from django.utils import timezone

from engine import events
from engine.limits import Limit
from provisioning.runs.folders import disk_is_full
from provisioning.runs.models import Run
from provisioning.runs.outages import is_outage, persistently, riding_out_an_outage
from provisioning.runs.workers import HEARTBEAT

logger = logging.getLogger(__name__)
_JOURNAL_COLUMNS = {"create": "creation", "delete": "removal"}


class Recorder:
    """A database that is away costs a delay in the log. Nothing here ever disturbs the engine."""

    def __init__(self, run: Run, lease: str) -> None:
        self.run, self.masker = run, run.masker
        self.phase = "apply" if run.apply_started_at else "plan"
        self.time_limit = Limit.APPLY_SECONDS if run.apply_started_at else Limit.PLAN_SECONDS
        self.stopped = self.timed_out = False
        self.journal_has_gaps = self.disk_was_full = False
        self._leased = Run.objects.filter(pk=run.pk, token_digest=lease)
        self.deadline = (run.apply_started_at or run.status_at) + timedelta(seconds=self.time_limit.get())
        self._kill_at = self.deadline + timedelta(seconds=Limit.STOP_SECONDS.get())
        self._log_room = Limit.LOG_BYTES.get()
        self._text: list[bytes] = []
        self._steps: list[events.Step] = []
        self.errors: list[events.Diagnostic] = []

    def see(self, lines: list[str]) -> None:
        parsed = [events.parse(line) for line in lines]
        self._steps += [event.step for event in parsed if event.step]
        diagnostics = (event.diagnostic for event in parsed if event.diagnostic)
        self.errors = [*self.errors, *(item for item in diagnostics if item.is_error)][-events.MOST_ERRORS :]
        if self._log_room >= 0:
            text = "".join(f"{self.masker.mask(event.text)}\n" for event in parsed).encode(errors="replace")
            self._text.append(text[: self._log_room])
            self._log_room -= len(text)
            if self._log_room < 0:
                self._text.append(f"\nThe log ends here ({Limit.LOG_BYTES}). The run goes on.\n".encode())
        with riding_out_an_outage():
            self._save()

    def wants_stop(self) -> bool:
        self.timed_out = timezone.now() > self.deadline
        self._note_a_full_disk()
        with riding_out_an_outage():
            requests = self._leased.values_list("stop_requested_at", "kill_requested_at").first()
            # Without the lease, the run has been given up for lost.
            stop_at, kill_at = requests or (timezone.now(), None)
            self.stopped |= stop_at is not None
            self._kill_at = min(self._kill_at, kill_at or self._kill_at)
            self._save()
        return self.stopped or self.timed_out

    def wants_kill(self) -> bool:
        return timezone.now() >= self._kill_at

    def finish(self) -> None:
        self._note_a_full_disk()
        persistently(self._save)

    @contextmanager
    def holding_the_lease(self) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            while not done.wait(HEARTBEAT.total_seconds()):
                with riding_out_an_outage():
                    self._leased.update(heartbeat_at=timezone.now())
            connection.close()

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _note_a_full_disk(self) -> None:
        if disk_is_full():
            self.disk_was_full = self.journal_has_gaps = True

    def _save(self) -> None:
        if not self._text and not self._steps:
            return
        try:
            with transaction.atomic():
                if text := b"".join(self._text):
                    self.run.log_chunks.create(phase=self.phase, text=text)
                for step in self._steps:
                    self._save_step(step)
        except Exception as error:
            if is_outage(error):
                raise
            logger.exception("Part of the output of run %s could not be stored.", self.run.pk)
            self.journal_has_gaps = True
        self._text, self._steps = [], []

    def _save_step(self, step: events.Step) -> None:
        """Saving a step twice does no harm."""
        change = self.run.changes.filter(address_digest=self.run.digest_of(step.address))
        news = {column: step.outcome} if (column := _JOURNAL_COLUMNS.get(step.action)) else {}
        if step.action == "create" and step.object_id and not self.masker.finds(step.object_id):
            news["object_id"] = step.object_id
        change.update(progress="working" if step.outcome == "done" else step.outcome, **news)
        if step.outcome == "done":
            # A replacement takes two steps, in either order.
            change.filter(~Q(action="replace") | Q(creation="done", removal="done")).update(progress="done")
