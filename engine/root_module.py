"""A module run as the root module: unmodified, with generated files beside it."""

import io
import os
import re
import shutil
import tarfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engine import events, provider_locks, tools, values
from engine.errors import EngineError
from engine.jobs import Command, Job, Watcher
from engine.limits import Limit
from engine.modules.declarations import is_configuration
from engine.modules.workspace_name import spelled_out
from engine.preparation import PROVIDERS, Preparation
from engine.process import Engine, PrivateRegistry, engine_in
from engine.programs import Program

# Override files apply in name order, and the last one wins.
GENERATED_PREFIX = "zzz_formwork_"
_OVERRIDE = f"{GENERATED_PREFIX}override.tf.json"
_PROVIDERS = f"{GENERATED_PREFIX}providers.tf"
_VALUES = f"{GENERATED_PREFIX}values.tfvars.json"
_EPHEMERAL_VALUES = f"{GENERATED_PREFIX}ephemeral.tfvars.json"
_PLAN = f"{GENERATED_PREFIX}plan"
_EVERY_VALUE = (f"-var-file={_VALUES}", f"-var-file={_EPHEMERAL_VALUES}")
UNMARKED_OUTPUT = "Output refers to sensitive values"
_MOST_LINES_HELD = 2000
_PLAN_LINES = ('"type":"planned_change"', '"type":"change_summary"', '"type":"outputs"')


class Failed(EngineError):
    """The engine exited with an error, or was stopped. An exit code of None means that it was killed."""

    def __init__(self, exit_code: int | None, errors: list[events.Diagnostic]) -> None:
        super().__init__(f"The engine ended with exit code {exit_code}.")
        self.exit_code, self.errors = exit_code, errors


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
            "TF_HTTP_RETRY_MAX": str(Limit.STATE_RETRIES.get()),
            "TF_HTTP_RETRY_WAIT_MAX": "15",
        }


@dataclass(frozen=True)
class Plan:
    document: dict[str, Any]
    has_changes: bool


@dataclass
class _Attempt:
    """Collects one command's errors on their way to the watcher."""

    watcher: Watcher
    # Plain text is held back: it is advice for people at a terminal, and it quotes the configuration.
    is_json: bool
    left_out: tuple[str, ...] = ()
    errors: list[events.Diagnostic] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    exit_code: int | None = None

    def see(self, lines: list[str]) -> None:
        if self.is_json:
            found = events.errors_in([line for line in lines if '"diagnostic"' in line])
            self.errors = (self.errors + found)[-events.MOST_ERRORS :]
            self.watcher.see([line for line in lines if not any(mark in line for mark in self.left_out)])
        else:
            self.text = (self.text + lines)[-_MOST_LINES_HELD:]

    def wants_stop(self) -> bool:
        return self.watcher.wants_stop()

    def wants_kill(self) -> bool:
        return self.watcher.wants_kill()

    def require_success(self) -> None:
        if self.exit_code == 0:
            return
        if not self.is_json:
            self.errors = events.errors_in_text("\n".join(self.text))
            self.watcher.see([f"Error: {error}" for error in self.errors])
        raise Failed(self.exit_code, self.errors)


@dataclass(frozen=True)
class RootModule:
    engine: Engine
    watcher: Watcher

    def write_inputs(self, inputs: values.Values, ephemeral: set[str], provider_blocks: str) -> None:
        self._write_json(_VALUES, {name: value for name, value in inputs.items() if name not in ephemeral})
        self._write_json(_EPHEMERAL_VALUES, {name: inputs[name] for name in inputs if name in ephemeral})
        self._write_override(sensitive_outputs=[])
        if provider_blocks:
            self._own(_PROVIDERS).write_text(provider_blocks, encoding="utf-8")

    def lock_providers(self, versions: dict[str, str]) -> None:
        self._own(provider_locks.FILE).write_text(provider_locks.as_file(versions), encoding="utf-8")

    def provider_versions(self) -> dict[str, str]:
        """Those that `init` chose."""
        lock = self._own(provider_locks.FILE)
        return provider_locks.versions_in(lock.read_text(encoding="utf-8")) if lock.exists() else {}

    def init(self, *, fetch_modules: bool) -> None:
        """Try the mirror alone first, so that a module it satisfies needs no network."""
        arguments = ("init", "-no-color", f"-get={str(fetch_modules).lower()}")
        attempt = self._follow(arguments)
        if attempt.exit_code and self._fetch_sought_providers(attempt):
            attempt = self._follow(arguments)
        if attempt.exit_code and not tools.mirror_only():
            self.engine.use_providers_from(registries=True)
            attempt = self._follow(arguments)
            if attempt.exit_code and any("checksum" in line for line in attempt.text):
                # An uploaded lock file knows the registry's builds, and the mirror's are conda-forge's.
                self.engine.use_providers_from(registries=True, mirror=False)
                attempt = self._follow(arguments)
        attempt.require_success()
        settings = values.loads(self._own(".terraform/terraform.tfstate").read_bytes())
        if settings["backend"]["type"] != "http" or any(settings["backend"]["config"].values()):
            raise EngineError("The module replaces the state backend, so its state would not be kept here.")

    def trust_the_mirror(self) -> None:
        """With checksums in the lock file, every command first reads each provider's whole file."""
        if self.engine.mirror.links_in(self.engine.folder):
            self.lock_providers(self.provider_versions())

    def preparation(self) -> Preparation | None:
        """Call straight after `init`."""
        return Preparation.of(self.engine.folder, self.engine.mirror)

    def init_like(self, preparation: Preparation) -> bool:
        return preparation.repeat_in(self.engine.folder, self.engine.mirror)

    def init_for_apply(self) -> None:
        """A bundle needs nothing more on a machine whose mirror has the same providers."""
        links, versions = self.engine.mirror.links_in(self.engine.folder), self.provider_versions()
        if links is not None and len(links) >= len(versions):
            return
        if (installed := self.engine.folder / PROVIDERS).resolve().is_relative_to(self.engine.tree.resolve()):
            shutil.rmtree(installed, ignore_errors=True)
        lock = self._own(provider_locks.FILE)
        is_bare = lock.exists() and lock.read_text(encoding="utf-8") == provider_locks.as_file(versions)
        self.init(fetch_modules=False)
        if is_bare:
            # It must be as the plan knew it, and `init` has added checksums.
            self.lock_providers(versions)

    def name_the_workspace(self, name: str) -> None:
        """After `init`, so that it reaches the modules that were fetched."""
        for path in self.engine.tree.rglob("*"):
            if is_plain(path, self.engine.tree) and is_configuration(path):
                text = path.read_bytes().decode(errors="surrogateescape")
                if (named := spelled_out(text, path.name, name)) != text:
                    path.write_bytes(named.encode(errors="surrogateescape"))

    def _fetch_sought_providers(self, init: _Attempt) -> bool:
        sought = tools.providers_sought("\n".join(init.text), self.provider_versions())
        packages = tools.providers_to_fetch(sought)
        _fetch(packages, self.engine.records, self.watcher)
        return bool(packages)

    def plan(self, flags: Sequence[str], *, is_authors_root: bool = False) -> Plan:
        """Save a plan. Someone who wrote a root module marks her own outputs, and gets `plan_as_text`."""
        arguments = ["plan", "-json", "-detailed-exitcode", f"-out={_PLAN}", *_EVERY_VALUE, *flags]
        attempt = (
            self._follow(arguments, left_out=_PLAN_LINES) if is_authors_root else self._marking(arguments)
        )
        if attempt.exit_code != 2 or attempt.errors:
            attempt.require_success()
        return Plan(values.loads(self._show_plan("-json")), has_changes=attempt.exit_code == 2)

    def plan_as_text(self) -> str:
        return self._show_plan("-no-color")

    def unfinished_plan(self) -> dict[str, Any] | None:
        """A plan that fails still saves what it had seen. That is often the cause: a database is gone."""
        try:
            return dict(values.loads(self._show_plan("-json")))
        except EngineError:
            return None

    def _marking(self, arguments: Sequence[str]) -> _Attempt:
        marked: list[str] = []
        attempt = self._follow(arguments)
        while unmarked := [
            _output_name(error) for error in attempt.errors if error.summary == UNMARKED_OUTPUT
        ]:
            # Legal in a child module, but an error in a root module until it is marked.
            if set(unmarked) <= set(marked):
                break
            marked += unmarked
            self._write_override(sensitive_outputs=marked)
            attempt = self._follow(arguments)
        return attempt

    def _show_plan(self, form: str) -> str:
        try:
            shown = self.engine.capture("show", form, _PLAN, timeout=Limit.READ_SECONDS.get())
        except TimeoutError:
            raise EngineError(
                f"Reading the plan took longer than the limit ({Limit.READ_SECONDS})."
            ) from None
        if shown.exit_code:
            raise EngineError(f"The plan could not be read. {shown.stderr}")
        return shown.stdout

    def apply(self, job: Job) -> None:
        # Engines without ephemeral variables refuse any values beside a saved plan.
        has_ephemeral = values.loads(self._own(_EPHEMERAL_VALUES).read_bytes())
        given = [f"-var-file={_EPHEMERAL_VALUES}"] * bool(has_ephemeral)
        if self.engine.program.kind == tools.OPENTOFU and self.engine.program.release >= (1, 11):
            # It reads TF_VAR_name and *.auto.tfvars again, and fails where the plan had overridden them.
            given = list(_EVERY_VALUE)
        self._follow(["apply", "-json", *given, _PLAN], job).require_success()

    def import_object(self, address: str, object_id: str, *, replacing: bool, outputs: list[str]) -> None:
        """Not an `import` block, whose plan would also create whatever else is missing from state."""
        if replacing:
            self._follow(["state", "rm", "-no-color", "--", address]).require_success()
        arguments = ["import", "-no-color", *_EVERY_VALUE, "--", address, object_id]
        attempt = self._follow(arguments)
        if attempt.exit_code and any(UNMARKED_OUTPUT in line for line in attempt.text):
            # The next plan marks only those that need it.
            self._write_override(sensitive_outputs=outputs)
            attempt = self._follow(arguments)
        attempt.require_success()
        self.watcher.see([f"{address}: Import complete"])

    def bundle(self) -> bytes:
        """All that applying the plan needs. Downloaded providers are installed again from the lock file."""
        buffer, size = io.BytesIO(), 0
        has_downloads = self.engine.mirror.links_in(self.engine.folder) is None

        def wanted(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
            nonlocal size
            if member.isdev() or (has_downloads and member.name.endswith(f"/{PROVIDERS}")):
                return None
            if (size := size + member.size) > Limit.UNPACKED_BYTES.get():
                raise EngineError(f"The planned folder is larger than the limit ({Limit.UNPACKED_BYTES}).")
            return member

        with tarfile.open(fileobj=buffer, mode="w") as tar:
            tar.add(self.engine.tree, ".", filter=wanted)
        return buffer.getvalue()

    def _follow(
        self, arguments: Sequence[str], job: Job | None = None, left_out: tuple[str, ...] = (UNMARKED_OUTPUT,)
    ) -> _Attempt:
        if self.watcher.wants_stop():
            raise Failed(1, [])
        attempt = _Attempt(self.watcher, is_json=arguments[1] == "-json", left_out=left_out)
        attempt.exit_code = self.engine.follow(*arguments, watcher=attempt, job=job)
        return attempt

    def _write_override(self, sensitive_outputs: list[str]) -> None:
        outputs = {name: {"sensitive": True} for name in sensitive_outputs}
        backend: dict[str, Any] = {"terraform": {"backend": {"http": {}}}}
        self._write_json(_OVERRIDE, backend | ({"output": outputs} if outputs else {}))

    def _write_json(self, name: str, content: Any) -> None:
        self._own(name).write_text(values.dumps(content), encoding="utf-8")

    def _own(self, name: str) -> Path:
        path = self.engine.folder / name
        if not is_plain(path, self.engine.tree):
            raise EngineError(f"The module has replaced {name} with something that is not a plain file.")
        return path


def is_plain(path: Path, tree: Path) -> bool:
    """Module code could leave a link to a file that it may not see, or a pipe that never ends."""
    is_direct = Path(os.path.realpath(path)) == tree.resolve() / path.relative_to(tree)
    return is_direct and (path.is_file() or not os.path.lexists(path))


@contextmanager
def root_module(
    archive: bytes,
    tree: Path,
    subfolder: str,
    *,
    records: Path,
    program: Program,
    providers: list[tuple[str, str]],
    backend: StateBackend,
    registry: PrivateRegistry,
    variables: Mapping[str, str],
    watcher: Watcher,
    credentials: Path | None = None,
) -> Iterator[RootModule]:
    """Unpack a published module or a plan's bundle."""
    tree.mkdir(parents=True)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        # Debian 12's Python has no filters. Every such archive was packed here, following no link.
        tar.extraction_filter = getattr(tarfile, "tar_filter", None)
        tar.extractall(tree)
    # If a provider cannot be fetched, `init` tries its registry and reports what is missing.
    missing = [] if program.own_path or tools.is_at_hand(program.name) else [program.name]
    _fetch(missing + tools.providers_to_fetch(providers), records, watcher)
    environment = {**variables, **backend.environment()}
    with engine_in(
        tree,
        subfolder,
        program=program,
        variables=environment,
        network=True,
        records=records,
        registry=registry,
        credentials=credentials,
    ) as engine:
        yield RootModule(engine, watcher)


def _fetch(packages: list[str], records: Path, watcher: Watcher) -> None:
    for package in packages:
        job = Job(records / f"fetch-{uuid.uuid4().hex}")
        job.start(Command(tools.fetch_command(package), records, os.environ))
        job.follow(watcher)


def _output_name(error: events.Diagnostic) -> str:
    """The last word, in `output "name"` as in JSON's `"name": {`."""
    return ["", *re.findall(r"[\w-]+", error.lead)][-1]
