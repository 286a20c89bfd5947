"""`policies.hcl` or `policies.json`, which lists a set's policies as in HCP Terraform."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hcl2.api import parses_to_tree
from lark.exceptions import LarkError

from engine import values
from engine.errors import ModuleError
from engine.modules.constants import evaluate
from engine.modules.outline import Block, outline
from engine.policies.files import MANIFESTS, Fault, PolicyError

ADVISORY, MANDATORY = "advisory", "mandatory"
MOST_POLICIES = 100
_SETTINGS = ("query", "enforcement_level", "description")
_LONGEST = 1000
_EXAMPLE = 'policy "name" { query = "data.example.deny" }'

# A name, its line, and its settings.
_Entry = tuple[str, int, Any]


@dataclass(frozen=True)
class Policy:
    name: str
    query: str
    enforcement_level: str = ADVISORY
    description: str = ""
    file: str = ""
    line: int = 0


def policies_in(files: Mapping[str, str]) -> list[Policy]:
    present = [name for name in MANIFESTS if name in files]
    if len(present) != 1:
        raise PolicyError(Fault("A set lists its policies in one file: policies.hcl or policies.json."))
    [file] = present
    found: dict[str, Policy] = {}
    for name, line, settings in (_json_entries if file.endswith(".json") else _hcl_entries)(
        files[file], file
    ):
        if problem := f"“{name}” is listed twice." if name in found else _problem_with(name, settings):
            raise PolicyError(Fault(problem, file, line))
        if len(found) == MOST_POLICIES:
            raise PolicyError(Fault(f"A set has at most {MOST_POLICIES} policies.", file, line))
        found[name] = Policy(name, file=file, line=line, **{key: settings[key].strip() for key in settings})
    if not found:
        raise PolicyError(Fault(f"It lists no policy. One looks like this: {_EXAMPLE}", file))
    return list(found.values())


def _problem_with(name: str, settings: Any) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= 100):
        return "Give each policy a name of up to 100 characters."
    # A mistyped `enforcement_level` would otherwise leave a policy advisory.
    if not isinstance(settings, dict) or settings.keys() - _SETTINGS:
        return f"“{name}” may have only these settings: {', '.join(_SETTINGS)}."
    for key, text in settings.items():
        if not isinstance(text, str) or len(text) > _LONGEST or "\0" in text:
            return f"The {key} of “{name}” must be text in quotes, of up to {_LONGEST:,} characters."
    if not settings.get("query", "").strip():
        return f'“{name}” needs a query, such as "data.example.deny".'
    if settings.get("enforcement_level", ADVISORY) not in (ADVISORY, MANDATORY):
        return f'The enforcement_level of “{name}” must be "{ADVISORY}" or "{MANDATORY}".'
    return ""


def _hcl_entries(text: str, file: str) -> Iterator[_Entry]:
    try:
        # `outline` reads only what is well formed.
        parses_to_tree(text)
        root = outline(text, file)
    except (LarkError, ValueError, IndexError, RecursionError) as error:
        line = max(getattr(error, "line", 0), 0)
        raise PolicyError(Fault("This is not valid HCL. Check its quotes and braces.", file, line)) from None
    if root.attributes:
        raise PolicyError(Fault(f"“{min(root.attributes)}” must be inside a policy block.", file))
    for block in root.blocks:
        if block.kind != "policy" or len(block.labels) != 1 or block.blocks:
            raise PolicyError(Fault(f"Each block must look like this: {_EXAMPLE}", file, block.line))
        yield block.labels[0], block.line, {name: _constant(block, name) for name in block.attributes}


def _constant(block: Block, name: str) -> Any:
    try:
        return evaluate(block.attributes[name].source) if name in _SETTINGS else None
    except (ModuleError, TimeoutError):
        return None


def _json_entries(text: str, file: str) -> Iterator[_Entry]:
    try:
        document = values.loads_typed(text)
    except json.JSONDecodeError as error:
        raise PolicyError(Fault(f"This is not valid JSON: {error.msg}.", file, error.lineno)) from None
    except ValueError as error:
        raise PolicyError(Fault(f"This is not valid JSON: {error}.", file)) from None
    is_sound = isinstance(document, dict) and document.keys() - {"//"} == {"policy"}
    groups: list[Any] = _as_list(document["policy"]) if is_sound else [None]
    if not all(isinstance(group, dict) for group in groups):
        raise PolicyError(Fault('It must look like this: {"policy": {"name": {"query": "…"}}}', file))
    for group in groups:
        for name, bodies in group.items():
            for body in _as_list(bodies):
                is_block = isinstance(body, dict)
                yield name, 0, {key: body[key] for key in body if key != "//"} if is_block else body


def _as_list(content: Any) -> list[Any]:
    """HCL's JSON form may give blocks singly or in a list."""
    return content if isinstance(content, list) and content else [content]
