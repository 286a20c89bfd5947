"""A real `formwork serve` in a data folder of its own."""

import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.migrated import spare_migrating

FORMWORK = str(Path(sys.executable).with_name("formwork"))
ADMIN, PASSWORD = "admin@example.com", "a long test password"


def wait_for(condition, seconds=60, every=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(every)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def environment_for(folder, **extra):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("DJANGO_", "PYTHON"))
    }
    return (
        inherited | {"FORMWORK_DATA_DIR": str(folder / "data"), "FORMWORK_ADMIN_PASSWORD": PASSWORD} | extra
    )


def formwork(folder, *arguments, program=FORMWORK, **environment):
    return subprocess.run(
        [program, *map(str, arguments)],
        cwd=folder,
        env=environment_for(folder, **environment),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )


@dataclass
class Portal:
    url: str
    folder: Path
    process: subprocess.Popen
    tls: ssl.SSLContext | None = None
    start: Callable[[], subprocess.Popen] | None = None

    @property
    def output(self):
        return (self.folder / "serve.log").read_text()

    @property
    def setup_link(self):
        return wait_for(lambda: re.search(r"http\S+/setup/\S+", self.output))[0]

    def is_healthy(self):
        assert self.process.poll() is None, self.output
        try:
            return urllib.request.urlopen(f"{self.url}/healthz", timeout=5, context=self.tls).status == 200
        except (urllib.error.URLError, ConnectionError, TimeoutError):
            return False

    def interrupt(self):
        """Ctrl-C, which a terminal sends to the whole foreground group."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(90)

    def restart(self):
        self.interrupt()
        self.process = self.start()
        wait_for(self.is_healthy, 120)


@contextmanager
def serving(folder, *arguments, program=FORMWORK, trusting=None, migrates=False, **environment):
    """`trusting` is the certificate of a portal that is told to serve HTTPS.

    With `migrates`, the portal makes its own tables, as at a real first start. A setting may hold {port}.
    """
    if not migrates and "DATABASE_URL" not in environment:
        spare_migrating(folder)
    port = free_port()
    environment = {name: value.replace("{port}", str(port)) for name, value in environment.items()}

    def start():
        with open(folder / "serve.log", "w") as log:
            return subprocess.Popen(
                [program, "serve", "--port", str(port), *arguments],
                cwd=folder,
                env=environment_for(folder, **environment),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    tls = trusting and ssl.create_default_context(cafile=trusting)
    portal = Portal(f"{'https' if tls else 'http'}://127.0.0.1:{port}", folder, start(), tls, start)
    try:
        wait_for(portal.is_healthy, 120)
        yield portal
    finally:
        portal.interrupt()
        print(portal.output)
