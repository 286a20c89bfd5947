"""The one place that starts a program on a module's behalf."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from engine import tools, values

INHERITED = (
    *("PATH", "LANG", "LC_ALL", "TZ"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "AWS_EC2_METADATA_DISABLED"),
)
# These would redirect state, change the engine's output or replace programs.
_RESERVED = re.compile(
    r"PATH|HOME|TMPDIR|LD_.*|DYLD_.*|TF_HTTP_.*|TF_CLI_.*|TF_LOG.*|TF_PLUGIN_CACHE_.*|TF_ENCRYPTION"
    r"|TF_DATA_DIR|TF_WORKSPACE|TF_INPUT|TF_STATE_PERSIST_INTERVAL|TF_REATTACH_PROVIDERS"
)
TICK_SECONDS = 0.2
# How long an interrupted engine may take to save its state before it is killed.
GRACE_SECONDS = 300


class Watcher(Protocol):
    def see(self, lines: list[str]) -> None:
        """Take the lines written since the last call."""

    def wants_stop(self) -> bool:
        """Asked on every tick, also after the program was told to stop."""


@dataclass(frozen=True)
class Result:
    exit_code: int
    stdout: str
    stderr: str


def is_reserved(name: str) -> bool:
    return bool(_RESERVED.fullmatch(name))


@dataclass(frozen=True)
class Engine:
    """OpenTofu, with a working folder and an environment that holds nothing of the portal's."""

    folder: Path
    home: Path
    environment: Mapping[str, str]

    def use_providers_from(self, *, registries: bool) -> None:
        mirror = values.dumps(str(tools.mirror_dir()))
        methods = f"  filesystem_mirror {{\n    path = {mirror}\n  }}\n" + "  direct {}\n" * registries
        (self.home / "cli.tfrc").write_text(f"provider_installation {{\n{methods}}}\n", encoding="utf-8")

    def capture(self, *arguments: str, timeout: float) -> Result:
        """Run a command that changes nothing outside the folder. Raises TimeoutError."""
        with tempfile.TemporaryFile(dir=self.home) as out, tempfile.TemporaryFile(dir=self.home) as err:
            process = _start(self._command(arguments), self.folder, self.environment, out, err)
            try:
                process.wait(timeout)
            except subprocess.TimeoutExpired:
                raise TimeoutError from None
            finally:
                _kill_group(process)
            return Result(process.returncode, _read_back(out), _read_back(err))

    def follow(self, *arguments: str, watcher: Watcher) -> int:
        return self._follow(self._command(arguments), self.environment, watcher)

    def fetch(self, package: str, watcher: Watcher) -> int:
        return self._follow(tools.fetch_command(package), os.environ, watcher)

    def _command(self, arguments: Sequence[str]) -> list[str]:
        return [str(tools.path(tools.OPENTOFU)), *arguments]

    def _follow(self, command: list[str], environment: Mapping[str, str], watcher: Watcher) -> int:
        # A file, because a closed pipe would kill the engine before it saves its state.
        with tempfile.NamedTemporaryFile(dir=self.home) as output, open(output.name, "rb") as reader:
            process = _start(command, self.folder, environment, output.file, output.file)
            try:
                _relay(process, reader, watcher)
            except BaseException:
                # The watcher failed, but the engine must still get to save what it made.
                process.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(GRACE_SECONDS)
                raise
            finally:
                _kill_group(process)
            return process.returncode


@contextmanager
def engine_in(folder: Path, variables: Mapping[str, str] | None = None) -> Iterator[Engine]:
    # Not inside the folder: providers put sockets in TMPDIR, and socket paths must be short.
    with tempfile.TemporaryDirectory(prefix="fw-", ignore_cleanup_errors=True) as home:
        environment = {
            **{name: os.environ[name] for name in INHERITED if name in os.environ},
            **(variables or {}),
            "HOME": home,
            "TMPDIR": home,
            "TF_CLI_CONFIG_FILE": f"{home}/cli.tfrc",
            "TF_IN_AUTOMATION": "1",
            "TF_INPUT": "0",
            "CHECKPOINT_DISABLE": "1",
        }
        tools.mirror_dir().mkdir(parents=True, exist_ok=True)
        engine = Engine(folder, Path(home), environment)
        engine.use_providers_from(registries=False)
        yield engine


@contextmanager
def scratch_engine() -> Iterator[Engine]:
    with tempfile.TemporaryDirectory(prefix="formwork-") as folder, engine_in(Path(folder)) as engine:
        yield engine


def _start(
    command: list[str], folder: Path, environment: Mapping[str, str], stdout: IO[bytes], stderr: IO[bytes]
) -> subprocess.Popen[bytes]:
    # Its own session keeps a terminal's Ctrl-C and hang-up away from it.
    return subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
    )


def _relay(process: subprocess.Popen[bytes], reader: IO[bytes], watcher: Watcher) -> None:
    unfinished, kill_at = b"", None
    while process.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(TICK_SECONDS)
        *lines, unfinished = (unfinished + reader.read()).split(b"\n")
        if process.returncode is not None and unfinished:
            lines.append(unfinished)
        if lines:
            watcher.see([line.decode(errors="replace") for line in lines])
        if watcher.wants_stop() and kill_at is None:
            # Exactly one interrupt: a second makes the engine drop what it is creating.
            process.send_signal(signal.SIGINT)
            kill_at = time.monotonic() + GRACE_SECONDS
        elif kill_at is not None and time.monotonic() > kill_at:
            _kill_group(process)


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _read_back(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
