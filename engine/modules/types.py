"""The type of an input, with what its rules say about each part."""

import re
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from engine import values

PRIMITIVES = ("string", "number", "bool")
COLLECTIONS = ("list", "set", "map")
EACH = "*"
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")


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
        return replace(cls(**data), parts={name: cls.from_json(part) for name, part in data["parts"].items()})

    @property
    def element(self) -> "Type":
        return self.parts[EACH]

    @property
    def is_simple(self) -> bool:
        return self.kind in (*PRIMITIVES, "dynamic")

    @property
    def depth(self) -> int:
        return max((part.depth + 1 for part in self.parts.values()), default=0)

    def fit(self, value: Any) -> Any:
        """The value in this type's shape, such as 5 for "5", so that a form can show it.

        Raises ValueError if it has another shape. Whether it is valid is for the engine to say.
        """
        if value is None or self.kind == "dynamic":
            return value
        if self.kind in PRIMITIVES and not isinstance(value, dict | list):
            return _fit_primitive(self.kind, value)
        if self.kind in ("list", "set") and isinstance(value, list):
            return [self.element.fit(item) for item in value]
        if self.kind == "map" and isinstance(value, dict):
            return {key: self.element.fit(item) for key, item in value.items()}
        if self.kind == "tuple" and isinstance(value, list):
            return [part.fit(item) for part, item in zip(self.parts.values(), value, strict=True)]
        if self.kind == "object" and isinstance(value, dict):
            return {name: self.parts[name].fit(item) for name, item in value.items() if name in self.parts}
        raise ValueError(f"not a {self}")

    def fits(self, value: Any) -> bool:
        try:
            self.fit(value)
        except ValueError:
            return False
        return True

    def at(self, path: tuple[str, ...]) -> "Type | None":
        if not path:
            return self
        return self.parts[path[0]].at(path[1:]) if path[0] in self.parts else None

    def __str__(self) -> str:
        if self.kind in COLLECTIONS:
            return f"{self.kind}({self.element})"
        return "any" if self.kind == "dynamic" else self.kind


def _fit_primitive(kind: str, value: Any) -> Any:
    text = values.as_text(value)
    if kind == "string":
        return text
    if kind == "number" and _NUMBER.fullmatch(text):
        return Decimal(text) if isinstance(value, str) else value
    if kind == "bool" and not values.is_number(value) and text in ("true", "false", "1", "0"):
        return text in ("true", "1")
    raise ValueError(f"not a {kind}")
