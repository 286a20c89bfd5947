"""The engine's verdict on a set of answers, from a plan of the module's variables alone."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from engine import events, values
from engine.errors import EngineError
from engine.limits import Limit
from engine.modules.declarations import is_configuration
from engine.modules.schema import Input, Rule, Schema
from engine.process import scratch_engine
from engine.programs import READER, Program

_VARIABLES, _LOCALS, _VALUES = "variables.tf.json", "locals.tf.json", "answers.tfvars.json"
_WRONG_TYPE = re.compile(r"not suitable for var\..*?: (.*?)(?: Invalid value defined at .*)?$", re.DOTALL)
# Earlier ones take only a literal as a rule's message.
_READS_OUR_RULES_FROM = (1, 2)
MISSING = "A value is required."


@dataclass(frozen=True)
class Fault:
    variable: str
    message: str


def check_values(
    schema: Schema,
    given: values.Values,
    *,
    unreadable: Collection[str] = (),
    lay_out_files: Callable[[Path], Path] | None = None,
    program: Program = READER,
) -> list[Fault]:
    """All faults, at most one per variable, in the module's order.

    `unreadable` names variables whose fault the caller reports itself; rules that use them are skipped.
    `lay_out_files` copies the module under a folder and returns where it is, for rules that read files.
    """
    messages = {name: "The module has no such variable." for name in given if name not in schema.inputs}
    for name, variable in schema.inputs.items():
        if name not in unreadable and (message := _plain_fault(variable, given)):
            messages[name] = message
    # A missing value would hide every other fault, so the engine sees only the sound variables.
    sound = {name for name in schema.inputs if name not in messages and name not in unreadable}
    rules = {
        name: [rule for rule in schema.inputs[name].rules if set(rule.variables) <= sound] for name in sound
    }
    used = {name for found in rules.values() for rule in found for name in rule.variables}
    names = [
        name for name in schema.inputs if name in sound and (name in given or name in used or rules[name])
    ]
    if names:
        messages |= _ask_engine(schema, names, rules, given, lay_out_files, program)
    return [
        Fault(name, messages[name])
        for name in (*schema.inputs, *sorted(given.keys() - schema.inputs.keys()))
        if name in messages
    ]


def _plain_fault(variable: Input, given: values.Values) -> str | None:
    if variable.name not in given:
        return MISSING if variable.required else None
    value = given[variable.name]
    if value is None and variable.required and not variable.nullable:
        return MISSING
    if values.depth(value) > Limit.NESTING.get():
        return f"The value nests deeper than the limit ({Limit.NESTING})."
    if len(values.dumps(value).encode(errors="replace")) > Limit.VALUE_BYTES.get():
        return f"The value is larger than the limit ({Limit.VALUE_BYTES})."
    return None


def _ask_engine(
    schema: Schema,
    names: list[str],
    rules: dict[str, list[Rule]],
    given: values.Values,
    lay_out_files: Callable[[Path], Path] | None,
    program: Program,
) -> dict[str, str]:
    every_rule = [(name, rule) for name in names for rule in rules[name]]
    # A local that cannot be computed is blamed on a variable whose rule needs it.
    local_users = {local: name for name, rule in reversed(every_rule) for local in rule.locals}
    # Engines differ, as in whether `||` stops early, so it is the one that will run the module.
    with scratch_engine(program if program.release >= _READS_OUR_RULES_FROM else READER) as engine:
        if lay_out_files and any(rule.reads_files for _, rule in every_rule):
            engine = replace(engine, folder=lay_out_files(engine.folder))
            for path in filter(is_configuration, engine.folder.iterdir()):
                path.unlink()
        declared = {name: _declaration(schema.inputs[name], rules[name]) for name in names}
        used_locals = {name: schema.rule_locals[name] for name in local_users}
        blamed = {
            _VARIABLES: _write(engine.folder / _VARIABLES, declared, "variable"),
            _LOCALS: [local_users[name] for name in _write(engine.folder / _LOCALS, used_locals, "locals")],
            _VALUES: _write(engine.folder / _VALUES, {name: given[name] for name in names if name in given}),
        }
        try:
            result = engine.capture(
                "plan", "-json", "-lock=false", f"-var-file={_VALUES}", timeout=Limit.CHECK_SECONDS.get()
            )
        except TimeoutError:
            raise EngineError(
                f"Checking the answers took longer than the limit ({Limit.CHECK_SECONDS})."
            ) from None
    errors = events.errors_in(result.stdout.split("\n"))
    messages: dict[str, str] = {}
    # A message that quotes a secret comes with a second error, which is advice for the author.
    for error in sorted(errors, key=lambda error: error.rule_message is None):
        if 0 <= error.line - 2 < len(blamed.get(error.file, ())):
            messages.setdefault(blamed[error.file][error.line - 2], _message(error))
    if result.exit_code and not messages:
        raise EngineError(f"The answers could not be checked. {errors[0].summary if errors else ''}".strip())
    return messages


def _declaration(variable: Input, rules: list[Rule]) -> dict[str, Any]:
    return {
        "type": variable.type_source,
        "nullable": variable.nullable,
        "sensitive": variable.sensitive,
        **({"ephemeral": True} if variable.ephemeral else {}),
        **({} if variable.required else {"default": variable.default}),
        "validation": [{"condition": rule.condition, "error_message": rule.error_message} for rule in rules],
    }


def _write(path: Path, entries: dict[str, Any], block: str = "") -> list[str]:
    """Give each entry lines of its own, and return the entry's name for every line from the second."""
    pieces, owners = [], []
    for name, entry in entries.items():
        text = f"{values.dumps(name)}: {values.dumps(entry)}"
        # The engine counts line breaks inside an expression's string as lines of the file.
        breaks = text.count("\\n")
        pieces.append(text + "\n" * breaks)
        owners += [name] * (breaks + 1)
    body = "{\n" + ",\n".join(pieces) + "\n}"
    path.write_text(f'{{"{block}": {body}}}' if block else body, encoding="utf-8", errors="replace")
    return owners


def _message(error: events.Diagnostic) -> str:
    if error.rule_message is not None:
        return error.rule_message or "The module does not accept this value."
    if wrong_type := _WRONG_TYPE.search(error.detail):
        return f"The value has the wrong type: {wrong_type[1]}"
    return f"The module cannot use this value. {error.detail or error.summary}"
