"""`formwork serve`: prepare everything, then start and watch the web server, a worker and the scheduler."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field

from billiard.util import set_pdeathsig
from django.conf import settings
from django.urls import reverse

from core.services import accounts
from engine import sandbox, tools
from engine.errors import ToolError
from portal.cli import tls
from portal.cli.database import migrate
from portal.cli.processes import authority
from provisioning.nocode import examples as shipped
from provisioning.runs import queue
from provisioning.runs.models import Worker
from provisioning.runs.outages import persistently
from provisioning.runs.workers import live_slots, worker_name

_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_RESTART_AFTER_SECONDS = 2


@dataclass
class _Child:
    arguments: list[str]
    environment: dict[str, str]
    seconds_to_stop: float = 10
    is_stopping: bool = False
    process: subprocess.Popen[bytes] = field(init=False)
    started_at: float = field(init=False)

    def start(self) -> None:
        # In a session of its own, so that Ctrl-C reaches only `serve`, which stops things in order.
        command = [sys.executable, "-P", "-m", "portal.cli", *self.arguments]
        self.process = subprocess.Popen(
            command,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            # If `serve` is killed, they must not stay behind and hold the port.
            preexec_fn=(lambda: set_pdeathsig(signal.SIGTERM)) if sys.platform == "linux" else None,
        )
        self.started_at, self.is_stopping = time.monotonic(), False

    def restart_if_dead(self) -> None:
        if self.process.poll() is not None and time.monotonic() - self.started_at > _RESTART_AFTER_SECONDS:
            _say(f"The {self.arguments[0]} process ended (code {self.process.returncode}). Restarting it.")
            self.stop()
            self.start()

    def ask_to_stop(self) -> None:
        if not self.is_stopping:
            self.is_stopping = True
            self.process.terminate()

    def stop(self) -> None:
        self.ask_to_stop()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(self.seconds_to_stop)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def serve(host: str, port: int, workers: int, examples: bool) -> None:
    # Set explicitly, because a shell starts background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with open(settings.DATA_DIR / "serve.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"Formwork is already running on the data folder {settings.DATA_DIR}.")
        tls.check_files()
        _require_free(host, port)
        _prepare(examples)
        _run(host, port, workers)


def _require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        sys.exit(
            f"Cannot listen on {authority(host, port)} ({error.strerror}). Try --port, or make run PORT=8001."
        )


def _prepare(examples: bool) -> None:
    _say(f"Data folder: {settings.DATA_DIR}")
    migrate()
    Worker.objects.filter(name__startswith=worker_name()).delete()
    tools.path(tools.OPENTOFU)
    if sandbox.is_used():
        _say("Modules run in a sandbox.")
    for package in shipped.PACKAGES_FOR_FIRST_ORDER if examples else ():
        try:
            tools.install(package)
        except ToolError as error:
            _say(f"{error} The first run that needs it will try again.")
    shipped.want_examples(examples)
    shipped.add_examples_if_due()


def _run(host: str, port: int, workers: int) -> None:
    local = (_EVERY_ADDRESS.get(host, host), port)
    url = f"{'https' if settings.TLS_CERTIFICATE else 'http'}://{authority(*local)}"
    environment = {"FORMWORK_INTERNAL_URL": f"http://{authority(*local)}", **os.environ}
    environment["FORMWORK_ISSUER_URL"] = settings.ISSUER_URL or url
    web = _Child(["web", f"--host={host}", f"--port={port}"], environment)
    # It is stopped only once it has no run, and Celery's idle pool takes seconds more to wind down.
    worker = _Child(["worker", f"--workers={workers}"], environment, seconds_to_stop=1)
    scheduler = _Child(["scheduler"], environment)
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.append(received))
    children = [web, worker, scheduler]
    for child in children:
        child.start()
    try:
        announced = False
        while not signals:
            for child in children:
                child.restart_if_dead()
            if not announced and _is_listening(local) and persistently(live_slots):
                announced = True
                _announce(settings.PUBLIC_URL or url)
            time.sleep(0.5 if announced else 0.05)
        _say("Stopping…")
        worker.ask_to_stop()
        _drain([web, scheduler], signals)
    finally:
        # The web server goes last: an engine that is stopping sends its state there.
        for child in reversed(children):
            child.stop()
    _say("Formwork has stopped.")


def _drain(needed: list[_Child], signals: list[int]) -> None:
    grace = settings.SHUTDOWN_GRACE_SECONDS
    own = queue.running().filter(worker__startswith=worker_name())
    if count := persistently(own.count):
        _say(f"Waiting up to {grace} s for {count} run(s). Press Ctrl-C again to interrupt them now.")
    # `make` and a terminal may both pass on the same Ctrl-C.
    time.sleep(0.3)
    signals.clear()
    deadline, interrupted = time.monotonic() + grace, False
    while persistently(own.exists):
        if signals or time.monotonic() > deadline:
            if not interrupted:
                _say("Interrupting the runs. Each saves its state first.")
            interrupted = True
            persistently(lambda: queue.interrupt(own))
        for child in needed:
            child.restart_if_dead()
        time.sleep(0.2)


def _is_listening(address: tuple[str, int]) -> bool:
    try:
        socket.create_connection(address, timeout=1).close()
    except OSError:
        return False
    return True


def _announce(url: str) -> None:
    _say(f"\nFormwork is running at {url}/ (Ctrl-C stops it).")
    if accounts.needs_setup():
        link = url + reverse("setup", args=[accounts.issue_setup_secret()])
        _say(f"Open this one-time link to create the first admin:\n\n    {link}\n")


def _say(message: str) -> None:
    # After a hang-up there is no terminal to write to, and stopping must still go on.
    with suppress(OSError):
        print(message, flush=True)
