"""`formwork module inspect` and `check`: the form's own reading and verdict, without a server."""

import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from engine import values
from engine.modules.checking import check_values
from engine.modules.inspection import inspect_module, validate_module
from engine.modules.schema import Input, Schema

_NOT_COPIED = shutil.ignore_patterns(".git", ".terraform*", "*.tfstate*", "*.tfvars", "*.tfvars.json")


def inspect(folder: Path) -> None:
    variables = {name: _described(item) for name, item in _read(folder).inputs.items()}
    print(values.dumps({"variables": variables}, indent=2))


def check(folder: Path, values_file: Path) -> int:
    try:
        given = values.loads_typed(values_file.read_bytes())
    except ValueError as error:
        sys.exit(f"{values_file} is not valid JSON: {error}")
    if not isinstance(given, dict):
        sys.exit(
            f'{values_file} must hold an object of values by variable name, such as {{"size": "small"}}.'
        )
    # The engine's way of writing a comment in JSON.
    given.pop("//", None)
    faults = check_values(
        _read(folder), given, lay_out_files=lambda into: copy_without_working_files(folder, into)
    )
    print(values.dumps({"valid": not faults, "errors": [asdict(fault) for fault in faults]}, indent=2))
    return 1 if faults else 0


def _read(folder: Path) -> Schema:
    """Refuses what publishing would refuse."""
    schema = inspect_module(folder.absolute(), may_leave_tree=True)
    with tempfile.TemporaryDirectory(prefix="formwork-") as scratch:
        validate_module(copy_without_working_files(folder, Path(scratch)), "", schema)
    return schema


def copy_without_working_files(folder: Path, into: Path) -> Path:
    copy = Path(shutil.copytree(folder, into / "module", ignore=_NOT_COPIED, ignore_dangling_symlinks=True))
    # The original may be read-only, and the engine writes beside the module.
    copy.chmod(0o700)
    return copy


def _described(variable: Input) -> dict[str, Any]:
    return {
        "required": variable.required,
        "sensitive": variable.sensitive,
        "type": variable.type.to_engine(),
        **({} if variable.required else {"default": variable.default}),
        "description": variable.description,
    }
