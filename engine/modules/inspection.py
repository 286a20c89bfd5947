"""Reading a module. The engine says what is declared; the source adds order, rules and hints."""

import json
import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine import values
from engine.errors import ModuleError
from engine.events import Diagnostic
from engine.limits import Limit
from engine.modules.declarations import Declarations, is_configuration, read_declarations
from engine.modules.hints import add_hints
from engine.modules.rules import early_rules, references_in
from engine.modules.schema import Input, Output, Provider, Schema
from engine.modules.types import Type
from engine.process import Engine, Result, engine_in, scratch_engine
from engine.root_module import UNMARKED_OUTPUT

_MOST_ERRORS_SHOWN = 10
_OLD_SYNTAX = re.compile(
    r"Invalid quoted type constraints|Did you mean to define argument \"(default|tags)\""
)
_OLD_SYNTAX_ADVICE = (
    "This module is written for Terraform 0.11 or earlier. Run `terraform 0.12upgrade` on it with "
    'Terraform 0.12, or by hand: the type "string" becomes string, "list" list(string) and '
    '"map" map(string), and a block such as `default {` becomes `default = {`.'
)
# Faults only while the module stands alone: a run marks such outputs and adds the admin's providers.
_CURED_IN_A_RUN = {UNMARKED_OUTPUT, "Provider configuration not present", "Invalid provider configuration"}


def inspect_module(tree: Path, subfolder: str = "", *, may_leave_tree: bool = False) -> Schema:
    """Read the module and the local modules it calls. Nothing in the tree is changed."""
    folder = tree / subfolder
    found = list(_show_with_children(tree, subfolder, "", (), may_leave_tree))
    shown = {prefix: module for prefix, _, module in found}
    root = shown[""]["root_module"]
    declarations = read_declarations(folder)
    addresses = {resource["address"] for resource in root.get("resources", [])}
    inputs = {
        name: _input(name, root["variables"][name], declarations, addresses)
        for name in declarations.variables
    }
    with reading_within(Limit.CHECK_SECONDS):
        add_hints(inputs, declarations)
    used_locals = {name for variable in inputs.values() for rule in variable.rules for name in rule.locals}
    return Schema(
        inputs=inputs,
        outputs=[_output(name, root["outputs"][name]) for name in dict.fromkeys(declarations.outputs)],
        resources=[
            prefix + resource["address"]
            for prefix, module in shown.items()
            for resource in module["root_module"].get("resources", [])
            if resource["mode"] == "managed"
        ],
        providers=_providers(list(shown.values()), declarations),
        remote_modules=sorted(
            {
                source
                for module in shown.values()
                for source in _calls(module).values()
                if not _is_local(source)
            }
        ),
        rule_locals={name: declarations.locals[name].json for name in sorted(used_locals)},
        required_version=_required_version(declarations, {tree / child for _, child, _ in found[1:]}),
        local_references={name: references_in(local.code) for name, local in declarations.locals.items()},
    )


def validate_module(tree: Path, subfolder: str, schema: Schema) -> None:
    """Check references and arguments too, where that needs no network. This writes into the tree."""
    if schema.remote_modules:
        return
    with engine_in(tree, subfolder) as engine:
        if _capture(engine, "init", "-backend=false").exit_code == 0:
            errors = [error for error in _validate(engine) if error.summary not in _CURED_IN_A_RUN]
            if errors:
                raise _refusal(errors, subfolder)


@contextmanager
def reading_within(limit: Limit) -> Iterator[None]:
    """Turns the engine's running out of time into a refusal that names the limit."""
    try:
        yield
    except TimeoutError:
        raise ModuleError(f"Reading the module took longer than the limit ({limit}).") from None


def _show_with_children(
    tree: Path, subfolder: str, prefix: str, callers: tuple[str, ...], may_leave_tree: bool
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    module = _show(tree, subfolder)
    yield prefix, subfolder, module
    for name, source in _calls(module).items():
        if _is_local(source):
            child = posixpath.normpath(posixpath.join(subfolder, source))
            if child.split("/")[0] == ".." and not may_leave_tree:
                raise ModuleError(
                    f"Module “{name}” is in {source}, which is outside the archive. Upload a folder that "
                    "holds both, and name this one as the subfolder or working directory."
                )
            if child in callers:
                raise ModuleError(f"Module “{name}” in {source} calls itself.")
            yield from _show_with_children(
                tree, child, f"{prefix}module.{name}.", (*callers, child), may_leave_tree
            )


def _show(tree: Path, subfolder: str) -> dict[str, Any]:
    folder = tree / subfolder
    if not folder.is_dir() or not any(map(is_configuration, folder.iterdir())):
        raise ModuleError(f"There is no .tf or .tofu file in {subfolder or folder}.")
    with scratch_engine() as engine:
        for path in filter(is_configuration, folder.iterdir()):
            shutil.copyfile(path, engine.folder / path.name)
        result = _capture(engine, "show", "-json", "-no-color", "-module=.")
        if result.exit_code:
            # `show` reports only as text; `validate` gives the same faults with file and line.
            raise _refusal(_validate(engine) or [Diagnostic(result.stderr.strip())], subfolder)
    return values.loads(result.stdout)


def _validate(engine: Engine) -> list[Diagnostic]:
    result = _capture(engine, "validate", "-json", "-no-tests")
    try:
        diagnostics = map(Diagnostic.from_json, json.loads(result.stdout)["diagnostics"])
    except ValueError:
        return [Diagnostic(result.stderr.strip())]
    return [item for item in diagnostics if item.is_error and item.summary != "Module not installed"]


def _capture(engine: Engine, *arguments: str) -> Result:
    with reading_within(Limit.READ_SECONDS):
        return engine.capture(*arguments, timeout=Limit.READ_SECONDS.get())


def _refusal(errors: list[Diagnostic], subfolder: str) -> ModuleError:
    located = [
        replace(error, file=posixpath.normpath(posixpath.join(subfolder, error.file)))
        if error.file
        else error
        for error in sorted(errors, key=lambda error: (error.file, error.line))
    ]
    lines = [str(error) for error in located[:_MOST_ERRORS_SHOWN]]
    if any(_OLD_SYNTAX.search(str(error)) for error in errors):
        lines.append(_OLD_SYNTAX_ADVICE)
    return ModuleError("\n".join(lines))


def _input(name: str, shown: dict[str, Any], declarations: Declarations, resources: set[str]) -> Input:
    block = declarations.variables[name]
    type_ = Type.from_engine(shown.get("type", "dynamic"))
    if type_.depth > Limit.NESTING.get():
        raise ModuleError(
            f"{block.place}: the type of “{name}” nests deeper than the limit ({Limit.NESTING})."
        )
    written_type, nullable = block.attributes.get("type"), block.attributes.get("nullable")
    return Input(
        name=name,
        type=type_,
        type_source=written_type.source if written_type else "any",
        description=shown.get("description", ""),
        required=shown.get("required", False),
        default=shown.get("default"),
        sensitive=shown.get("sensitive", False),
        ephemeral=shown.get("ephemeral", False),
        nullable=not (nullable and "false" in (nullable.code.strip(), nullable.source.strip('"'))),
        deprecated=shown.get("deprecated", ""),
        rules=early_rules(block, declarations, resources),
    )


def _output(name: str, shown: dict[str, Any]) -> Output:
    return Output(name, shown.get("description", ""), shown.get("sensitive", False))


def _providers(modules: list[dict[str, Any]], declarations: Declarations) -> list[Provider]:
    found: dict[str, Provider] = {}
    for module in modules:
        for shown in module.get("provider_config", {}).values():
            source = shown["full_name"].removeprefix("registry.opentofu.org/")
            configured = shown["name"] in declarations.configured_providers
            provider = found.setdefault(source, Provider(shown["name"], source, configured=configured))
            if (constraint := shown.get("version_constraint", "")) not in provider.constraint:
                provider.constraint = ", ".join(filter(None, (provider.constraint, constraint)))
    return [provider for source, provider in found.items() if not source.startswith("terraform.io/builtin/")]


def _required_version(root: Declarations, children: set[Path]) -> str:
    modules = [root, *(read_declarations(child, is_root=False) for child in sorted(children))]
    return ", ".join(
        dict.fromkeys(text for module in modules for _, text in module.required_versions if text)
    )


def _calls(module: dict[str, Any]) -> dict[str, str]:
    return {
        name: call.get("source", "") for name, call in module["root_module"].get("module_calls", {}).items()
    }


def _is_local(source: str) -> bool:
    return source.startswith(("./", "../"))
