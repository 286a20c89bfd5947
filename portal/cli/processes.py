"""The three kinds of process: web, worker and scheduler."""

import logging
import os
import signal
import socket
import threading
import time
from typing import Any

from celery.signals import worker_ready, worker_shutting_down
from django.core.wsgi import get_wsgi_application
from django.db import DatabaseError, connection
from gunicorn.app.base import BaseApplication

from portal.celery import app
from provisioning.runs import queue

logger = logging.getLogger(__name__)


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _WebServer(BaseApplication):
    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return get_wsgi_application()


def web(host: str, port: int) -> None:
    _WebServer(
        {
            "bind": authority(host, port),
            "worker_class": "gthread",
            "workers": 2,
            "threads": 8,
            "preload_app": True,
            "graceful_timeout": 3,
            "loglevel": "warning",
            "control_socket_disable": True,
        }
    ).run()


def worker(workers: int) -> None:
    name = f"{socket.gethostname()}:{os.getpid()}"
    stopping = threading.Event()

    def report() -> None:
        while not stopping.is_set():
            try:
                queue.report_worker(name, workers)
            except DatabaseError:
                logger.exception("The worker could not report to the database.")
            # The pool forks from this process, and a connection must not be carried into a fork.
            connection.close()
            stopping.wait(queue.HEARTBEAT.total_seconds() * 2)

    worker_ready.connect(lambda **_: threading.Thread(target=report, daemon=True).start(), weak=False)
    worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    options = ["--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=WARNING"]
    try:
        app.start(["--quiet", "worker", f"--concurrency={workers}", *options])
    finally:
        stopping.set()
        queue.forget_worker(name)


def scheduler() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    while True:
        try:
            queue.sweep()
        except DatabaseError:
            logger.exception("The sweep could not reach the database.")
            connection.close()
        time.sleep(queue.SWEEP_EVERY.total_seconds())
