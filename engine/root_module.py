"""A module run as the root module: unmodified, with generated files beside it."""

import io
import re
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engine import events, tools, values
from engine.errors import EngineError
from engine.limits import Limit
from engine.process import Engine, Watcher, engine_in

# Override files apply in name order, and the last one wins.
GENERATED_PREFIX = "zzz_formwork_"
_OVERRIDE = f"{GENERATED_PREFIX}override.tf.json"
_PROVIDERS = f"{GENERATED_PREFIX}providers.tf"
_VALUES = f"{GENERATED_PREFIX}values.tfvars.json"
_EPHEMERAL_VALUES = f"{GENERATED_PREFIX}ephemeral.tfvars.json"
_PLAN = f"{GENERATED_PREFIX}plan"
UNMARKED_OUTPUT = "Output refers to sensitive values"


class Failed(EngineError):
    """The engine exited with an error, or was stopped."""

    def __init__(self, exit_code: int, errors: list[events.Diagnostic]) -> None:
        super().__init__(f"The engine ended with exit code {exit_code}.")
        self.errors = errors


@dataclass(frozen=True)
class StateBackend:
    address: str
    token: str

    def environment(self) -> dict[str, str]:
        # No lock address: the queue admits one run at a time, and only that run's token is good.
        # The retries ride out a restart of the web process.
        return {
            "TF_HTTP_ADDRESS": self.address,
            "TF_HTTP_USERNAME": "run",
            "TF_HTTP_PASSWORD": self.token,
            "TF_HTTP_RETRY_MAX": "12",
            "TF_HTTP_RETRY_WAIT_MAX": "15",
        }


@dataclass
class _Attempt:
    """Holds back the output of a command that may be tried again in another way."""

    watcher: Watcher
    lines: list[str] = field(default_factory=list)
    live: bool = False

    def see(self, lines: list[str]) -> None:
        errors = [line for line in lines if '"diagnostic"' in line]
        self.lines += errors if self.live else lines
        if self.live:
            self.watcher.see([line for line in lines if UNMARKED_OUTPUT not in line])

    def wants_stop(self) -> bool:
        return self.watcher.wants_stop()


@dataclass(frozen=True)
class RootModule:
    tree: Path
    engine: Engine
    watcher: Watcher

    def write_inputs(self, inputs: values.Values, ephemeral: set[str], provider_blocks: str) -> None:
        self._write(_VALUES, {name: value for name, value in inputs.items() if name not in ephemeral})
        self._write(_EPHEMERAL_VALUES, {name: value for name, value in inputs.items() if name in ephemeral})
        self._write_override(sensitive_outputs=[])
        if provider_blocks:
            (self.engine.folder / _PROVIDERS).write_text(provider_blocks, encoding="utf-8")

    def init(self, *, fetch_modules: bool) -> None:
        """Try the mirror alone first, so that a module it satisfies needs no network."""
        arguments = ("init", "-json", f"-get={str(fetch_modules).lower()}")
        attempt = _Attempt(self.watcher)
        exit_code = self.engine.follow(*arguments, watcher=attempt)
        if exit_code and not tools.mirror_only() and not self.watcher.wants_stop():
            self.engine.use_providers_from(registries=True)
            attempt = _Attempt(self.watcher)
            exit_code = self.engine.follow(*arguments, watcher=attempt)
        # What a successful init says is advice for people at a terminal.
        if exit_code:
            self.watcher.see(attempt.lines)
            raise Failed(exit_code, events.errors_in(attempt.lines))
        settings = values.loads((self.engine.folder / ".terraform/terraform.tfstate").read_bytes())
        if settings["backend"]["type"] != "http" or any(settings["backend"]["config"].values()):
            raise EngineError("The module replaces the state backend, so its state would not be kept here.")

    def plan(self, *, destroy: bool) -> dict[str, Any] | None:
        """Save a plan and return its JSON, or None if nothing would change."""
        arguments = ["plan", "-json", "-detailed-exitcode", f"-out={_PLAN}", f"-var-file={_VALUES}"]
        arguments += [f"-var-file={_EPHEMERAL_VALUES}", *["-destroy"] * destroy]
        exit_code, errors = self._follow(arguments)
        if unmarked := [_output_name(error) for error in errors if error.summary == UNMARKED_OUTPUT]:
            # Legal in a child module, but an error in a root module until it is marked.
            self._write_override(sensitive_outputs=unmarked)
            exit_code, errors = self._follow(arguments)
        if exit_code == 0:
            return None
        if exit_code != 2 or errors:
            raise Failed(exit_code, errors)
        shown = self.engine.capture("show", "-json", _PLAN, timeout=Limit.READ_SECONDS.get())
        if shown.exit_code:
            raise EngineError(f"The plan could not be read. {shown.stderr}")
        return values.loads(shown.stdout)

    def apply(self) -> None:
        exit_code, errors = self._follow(["apply", "-json", f"-var-file={_EPHEMERAL_VALUES}", _PLAN])
        if exit_code:
            raise Failed(exit_code, errors)

    def bundle(self) -> bytes:
        """All that applying the plan needs. Providers are installed again from the lock file."""
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as tar:
            tar.add(self.tree, ".", filter=_without_providers)
        return buffer.getvalue()

    def _follow(self, arguments: list[str]) -> tuple[int, list[events.Diagnostic]]:
        if self.watcher.wants_stop():
            raise Failed(1, [])
        attempt = _Attempt(self.watcher, live=True)
        return self.engine.follow(*arguments, watcher=attempt), events.errors_in(attempt.lines)

    def _write_override(self, sensitive_outputs: list[str]) -> None:
        outputs = {name: {"sensitive": True} for name in sensitive_outputs}
        self._write(
            _OVERRIDE, {"terraform": {"backend": {"http": {}}}} | ({"output": outputs} if outputs else {})
        )

    def _write(self, name: str, content: Any) -> None:
        (self.engine.folder / name).write_text(values.dumps(content), encoding="utf-8")


@contextmanager
def root_module(
    archive: bytes,
    tree: Path,
    subfolder: str,
    *,
    providers: list[tuple[str, str]],
    backend: StateBackend,
    variables: Mapping[str, str],
    watcher: Watcher,
) -> Iterator[RootModule]:
    """Unpack a published module or a plan's bundle. A bundle needs the path it was planned at."""
    tree.mkdir(parents=True)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(tree, filter="tar")
    with engine_in(tree / subfolder, {**variables, **backend.environment()}) as engine:
        # If one cannot be fetched, `init` tries its registry and reports what is missing.
        for package in tools.providers_to_fetch(providers):
            engine.fetch(package, watcher)
        yield RootModule(tree, engine, watcher)


def _without_providers(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if member.name.endswith("/.terraform/providers") else member


def _output_name(error: events.Diagnostic) -> str:
    """The engine gives `output "name"` for native files and `output.name` for JSON."""
    return re.sub(r'^output[ .]"?|"$', "", error.context)
