"""The type of an input, with what its rules say about each part."""

from dataclasses import dataclass, field
from typing import Any

PRIMITIVES = ("string", "number", "bool")
COLLECTIONS = ("list", "set", "map")
EACH = "*"


@dataclass
class Type:
    """`parts` holds an object's attributes, a tuple's positions, or a collection's element under EACH.

    `hints` may hold `allowed`, `min`, `max`, `above`, `below`, `min_length` and `max_length`.
    They choose controls and never decide whether a value is valid.
    """

    kind: str
    parts: dict[str, "Type"] = field(default_factory=dict)
    optional: bool = False
    default: Any = None
    hints: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_engine(cls, data: Any) -> "Type":
        if isinstance(data, str):
            return cls(data)
        kind, inner, *optional = data
        if kind in COLLECTIONS:
            return cls(kind, {EACH: cls.from_engine(inner)})
        named = inner if kind == "object" else {str(index): item for index, item in enumerate(inner)}
        parts = {name: cls.from_engine(item) for name, item in named.items()}
        for name in optional[0] if optional else ():
            parts[name].optional = True
        return cls(kind, parts)

    def to_engine(self) -> Any:
        if self.kind in COLLECTIONS:
            return [self.kind, self.element.to_engine()]
        if self.kind == "tuple":
            return [self.kind, [part.to_engine() for part in self.parts.values()]]
        if self.kind == "object":
            optional = sorted(name for name, part in self.parts.items() if part.optional)
            attributes = {name: self.parts[name].to_engine() for name in sorted(self.parts)}
            return [self.kind, attributes, *([optional] if optional else [])]
        return self.kind

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Type":
        return cls(**data | {"parts": {name: cls.from_json(part) for name, part in data["parts"].items()}})

    @property
    def element(self) -> "Type":
        return self.parts[EACH]

    @property
    def is_simple(self) -> bool:
        return self.kind in (*PRIMITIVES, "dynamic")

    @property
    def depth(self) -> int:
        return max((part.depth + 1 for part in self.parts.values()), default=0)

    def at(self, path: tuple[str, ...]) -> "Type | None":
        if not path:
            return self
        return self.parts[path[0]].at(path[1:]) if path[0] in self.parts else None

    def __str__(self) -> str:
        if self.kind in COLLECTIONS:
            return f"{self.kind}({self.element})"
        return "any" if self.kind == "dynamic" else self.kind
