"""A stack's files, read into their blocks. What Formwork cannot do is refused, with file and line."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from engine.modules.outline import Block, outline
from engine.stacks.code import Code, Reference, StackError, codes_in, names_of, reached

COMPONENT_FILES, DEPLOYMENT_FILES = (".tfstack.hcl", ".tfcomponent.hcl"), (".tfdeploy.hcl",)
MOST_DEPLOYMENTS, MOST_COMPONENTS = 50, 100
_LABEL = re.compile(r"[A-Za-z_][\w-]{0,59}", re.ASCII)
_CHECKS = {"check": "condition reason"}
# By kind: how many labels, the attributes that it may have, and its inner blocks with theirs. A star is any.
_Shape = tuple[int, str, dict[str, str]]
_OF_COMPONENTS: dict[str, _Shape] = {
    "required_providers": (0, "*", {}),
    "locals": (0, "*", {}),
    "variable": (1, "type default description sensitive nullable ephemeral", {"validation": "*"}),
    "provider": (2, "for_each", {"config": "*"}),
    "component": (1, "source version inputs providers for_each depends_on", {}),
    "removed": (0, "from source version providers for_each", {}),
    "output": (1, "type value description sensitive ephemeral", {}),
}
_OF_DEPLOYMENTS: dict[str, _Shape] = {
    "locals": (0, "*", {}),
    "deployment": (1, "inputs deployment_group destroy", {}),
    "identity_token": (1, "audience", {}),
    "store": (2, "id name category", {}),
    "orchestrate": (2, "", _CHECKS),
    "deployment_auto_approve": (1, "", _CHECKS),
    "deployment_group": (1, "auto_approve_checks", {}),
}
_FIRST_LABELS = {"store": ("varset",), "orchestrate": ("auto_approve", "replan")}


@dataclass
class Blocks:
    """Those of one kind of file, by kind and then by their labels joined with dots."""

    by_kind: dict[str, dict[str, Block]] = field(default_factory=dict)

    def __getitem__(self, kind: str) -> dict[str, Block]:
        return self.by_kind.get(kind, {})

    def attributes_of(self, kind: str) -> dict[str, Code]:
        found: dict[str, Code] = {}
        for block in self[kind].values():
            for name in block.attributes:
                if found.setdefault(name, Code.of(block, name)) != Code.of(block, name):
                    raise StackError(
                        Code.of(block, name).place, f"“{name}” is also set at {found[name].place}."
                    )
        return found

    @cached_property
    def locals(self) -> dict[str, Code]:
        return self.attributes_of("locals")


@dataclass(frozen=True)
class Definition:
    stack: Blocks
    deploying: Blocks

    @classmethod
    def of(cls, files: Mapping[str, str]) -> "Definition":
        """The files must be valid HCL."""
        return cls(
            _read(files, COMPONENT_FILES, _OF_COMPONENTS), _read(files, DEPLOYMENT_FILES, _OF_DEPLOYMENTS)
        )

    @property
    def components(self) -> dict[str, Block]:
        return self.stack["component"]

    @property
    def deployments(self) -> dict[str, Block]:
        return self.deploying["deployment"]

    def providers_of(self, component: str) -> dict[str, Block]:
        """Also those that a `removed` block keeps for instances that are on their way out."""
        users = [self.components[component], *self._removals_of(component)]
        maps = [Code.of(block, "providers") for block in users if "providers" in block.attributes]
        labels = [
            ".".join(one.path[:2]) for code in maps for one in code.references() if one.root == "provider"
        ]
        return {label: self.stack["provider"][label] for label in labels}

    def references_of(self, component: str) -> list[Reference]:
        blocks = [self.components[component], *self.providers_of(component).values()]
        return reached([code for block in blocks for code in codes_in(block)], self.stack.locals)

    @cached_property
    def needs(self) -> dict[str, list[str]]:
        """By component, those that must be applied before it."""
        return {name: names_of("component", self.references_of(name)) for name in self.components}

    def _removals_of(self, component: str) -> list[Block]:
        removals = self.stack["removed"].values()
        return [
            block
            for block in removals
            if component in names_of("component", Code.of(block, "from").references())
        ]


def _read(files: Mapping[str, str], endings: tuple[str, ...], shapes: dict[str, _Shape]) -> Blocks:
    found = Blocks()
    for name in sorted(name for name in files if name.endswith(endings)):
        body = outline(files[name], name)
        for attribute in body.attributes:
            raise StackError(Code.of(body, attribute).place, f"“{attribute}” must be inside a block.")
        for block in body.blocks:
            _require_shape(block, shapes)
            same_kind = found.by_kind.setdefault(block.kind, {})
            if (
                earlier := same_kind.setdefault(".".join(block.labels) or str(len(same_kind)), block)
            ) is not block:
                raise StackError(block.place, f"this {block.kind} is also defined at {earlier.place}.")
    for kind, most in (("component", MOST_COMPONENTS), ("deployment", MOST_DEPLOYMENTS)):
        if extra := list(found[kind].values())[most:]:
            raise StackError(extra[0].place, f"a stack has at most {most} {kind}s.")
    return found


def _require_shape(block: Block, shapes: dict[str, _Shape]) -> None:
    if block.kind not in shapes:
        raise StackError(
            block.place, f"{block.kind} blocks are not supported here. These are: {', '.join(shapes)}."
        )
    count, attributes, inner = shapes[block.kind]
    if len(block.labels) != count or not all(map(_LABEL.fullmatch, block.labels)):
        message = f"a {block.kind} block has {count} label(s), each of up to 60 letters, digits, - and _."
        raise StackError(block.place, message)
    if block.kind in _FIRST_LABELS and block.labels[0] not in _FIRST_LABELS[block.kind]:
        raise StackError(block.place, f"{block.kind} “{block.labels[0]}” is not supported.")
    _require_attributes(block, attributes)
    for child in block.blocks:
        if child.kind not in inner:
            raise StackError(child.place, f"a {child.kind} block is not supported inside {block.kind}.")
        _require_attributes(child, inner[child.kind])


def _require_attributes(block: Block, allowed: str) -> None:
    for name in block.attributes:
        if allowed != "*" and name not in allowed.split():
            raise StackError(
                Code.of(block, name).place, f"“{name}” is not supported in a {block.kind} block."
            )
