"""Choosing the validation rules that can be checked before a workspace exists."""

import re

from engine.modules.declarations import Declarations
from engine.modules.outline import Block
from engine.modules.schema import Rule

_REFERENCE = re.compile(r"(?<![\w.-])([\w-]+)\s*\.\s*([\w-]+)")
_FILE_FUNCTION = re.compile(r"\b(file\w*|templatefile)\s*\(")
_NEEDS_A_PLAN = {"data", "module", "ephemeral", "resource"}


def early_rules(variable: Block, declarations: Declarations, resources: set[str]) -> list[Rule]:
    """Rules that use a resource, data source, module or provider function wait for the real plan."""
    rules = []
    for block in variable.inner("validation"):
        condition, message = block.attributes["condition"], block.attributes["error_message"]
        code, used_locals = _with_locals(f"{condition.code}\n{message.code}", declarations)
        references = _REFERENCE.findall(code)
        if "provider::" in code or any(
            root in _NEEDS_A_PLAN or f"{root}.{name}" in resources for root, name in references
        ):
            continue
        variables = sorted({name for root, name in references if root == "var"})
        reads_files = bool(_FILE_FUNCTION.search(code))
        rules.append(Rule(condition.json, message.json, variables, used_locals, reads_files))
    return rules


def _with_locals(code: str, declarations: Declarations) -> tuple[str, list[str]]:
    """The code together with that of every local it leads to, and their names."""
    pieces, used = [code], []
    for piece in pieces:
        for root, name in _REFERENCE.findall(piece):
            if root == "local" and name in declarations.locals and name not in used:
                used.append(name)
                pieces.append(declarations.locals[name].code)
    return "\n".join(pieces), used
