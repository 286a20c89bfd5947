"""What the engine's schema leaves out: attribute order, `optional()` defaults, and simple rules as hints."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from engine import values
from engine.modules.constants import evaluate_all
from engine.modules.declarations import Declarations
from engine.modules.schema import Input
from engine.modules.syntax import Node, parse_expression
from engine.modules.types import COLLECTIONS, EACH, Type

_BOUNDS = {">=": "min", "<=": "max", ">": "above", "<": "below"}
_MIRRORED = {">=": "<=", "<=": ">=", ">": "<", "<": ">", "==": "=="}
# For each comparison of a length: the hint it gives, and what to add to make it inclusive.
_LENGTHS = {
    ">=": [("min_length", 0)],
    ">": [("min_length", 1)],
    "<=": [("max_length", 0)],
    "<": [("max_length", -1)],
    "==": [("min_length", 0), ("max_length", 0)],
}
_WORD_CHOICE = re.compile(r'"\^\((?:\?:)?([\w -]+(?:\|[\w -]+)+)\)\$"')


@dataclass(frozen=True)
class Scope:
    """What names stand for inside a rule, and the parts that excuse it by being null."""

    names: dict[str, Type]
    guards: tuple[Type, ...] = ()

    def unless_null(self, guard: Type) -> "Scope":
        return replace(self, guards=(*self.guards, guard))


def add_hints(inputs: dict[str, Input], declarations: Declarations) -> None:
    reader = _Reader(declarations)
    for name, variable in inputs.items():
        if "object" in variable.type_source and (node := parse_expression(variable.type_source)):
            reader.read_type(node, variable.type)
        nullable = declarations.variables[name].attributes.get("nullable")
        if nullable and nullable.source not in ("true", "false"):
            reader.wanted.append((nullable.source, "bool", partial(setattr, variable, "nullable")))
        for rule in declarations.variables[name].inner("validation"):
            if node := parse_expression(rule.attributes["condition"].source):
                reader.read_condition(node, Scope({f"var.{name}": variable.type}))
    results = evaluate_all([(source, type_source) for source, type_source, _ in reader.wanted])
    for index, value in results.items():
        reader.wanted[index][2](value)


@dataclass
class _Reader:
    """Collects constants for the engine to evaluate, each with its type and what to do with the value."""

    declarations: Declarations
    wanted: list[tuple[str, str, Callable[[Any], None]]] = field(default_factory=list)

    def read_type(self, node: Node, type_: Type) -> None:
        if arguments := node.call("optional"):
            if len(arguments) > 1:
                self.wanted.append((arguments[1].text, arguments[0].text, partial(setattr, type_, "default")))
            self.read_type(arguments[0], type_)
        elif arguments := node.call(*COLLECTIONS):
            self.read_type(arguments[0], type_.element)
        elif arguments := node.call("tuple"):
            for item, part in zip(arguments[0].parts, type_.parts.values(), strict=False):
                self.read_type(item, part)
        elif arguments := node.call("object"):
            written = {item.parts[0].text.strip('"'): item.parts[-1] for item in arguments[0].parts}
            if written.keys() == type_.parts.keys():
                type_.parts = {name: type_.parts[name] for name in written}
                for name, item in written.items():
                    self.read_type(item, type_.parts[name])

    def read_condition(self, node: Node, scope: Scope) -> None:
        terms = []
        for term in node.operands("||"):
            if guard := _null_test(term, "==", scope):
                scope = scope.unless_null(guard)
            else:
                terms.append(term)
        if len(terms) > 1:
            self._read_alternatives(terms, scope)
        for term in terms[0].operands("&&") if len(terms) == 1 else []:
            if len(term.operands("||")) > 1:
                self.read_condition(term, scope)
            else:
                self._read_term(term, scope)

    def _read_term(self, node: Node, scope: Scope) -> None:
        if node.kind == "conditional":
            test, then, otherwise = node.parts
            if (guard := _null_test(test, "==", scope)) and then.text == "true":
                self.read_condition(otherwise, scope.unless_null(guard))
            elif (guard := _null_test(test, "!=", scope)) and otherwise.text == "true":
                self.read_condition(then, scope.unless_null(guard))
        elif len(arguments := node.call("try")) == 2 and arguments[1].text in ("true", "false"):
            self.read_condition(arguments[0], scope)
        elif (arguments := node.call("can")) and len(found := arguments[0].call("index")) == 2:
            self._want(found[0], _subject(found[1], scope), _allow)
        elif len(arguments := node.call("contains")) == 2:
            self._want(arguments[0], _subject(arguments[1], scope), _allow)
        elif (arguments := node.call("can")) and len(arguments := arguments[0].call("regex")) == 2:
            words, subject = _WORD_CHOICE.fullmatch(arguments[0].text), _subject(arguments[1], scope)
            if words and subject:
                _allow(subject, words[1].split("|"))
        elif (arguments := node.call("alltrue")) and arguments[0].kind == "for_tuple_expr":
            self._read_loop(arguments[0], scope)
        elif (operation := node.operation()) and operation[1] in _MIRRORED:
            left, operator, right = operation
            self._read_comparison(left, operator, right, scope)
            self._read_comparison(right, _MIRRORED[operator], left, scope)

    def _read_loop(self, loop: Node, scope: Scope) -> None:
        intro, body, *filters = loop.parts
        *names, source = intro.parts
        collection = _part((source.call("values") or [source])[0], scope)
        if collection and collection.kind in COLLECTIONS and not filters:
            known = {name: part for name, part in scope.names.items() if name != names[0].text}
            self.read_condition(body, replace(scope, names=known | {names[-1].text: collection.element}))

    def _read_comparison(self, left: Node, operator: str, right: Node, scope: Scope) -> None:
        if arguments := left.call("length"):
            self._want(right, _subject(arguments[0], scope), partial(_limit_length, operator))
            if len(sets := arguments[0].call("setsubtract")) == 2 and (operator, right.text) == ("==", "0"):
                collection = _subject(sets[0], scope)
                self._want(sets[1], collection and collection.parts.get(EACH), _allow)
        elif operator in _BOUNDS:
            self._want(right, _subject(left, scope), partial(_bound, _BOUNDS[operator]))

    def _read_alternatives(self, terms: list[Node], scope: Scope) -> None:
        """`x == 1 || x == 7` or `x == "" || contains([…], x)`: every term must list values of one subject."""
        choices = [choice for term in terms for choice in self._choices(term, scope)]
        if len(choices) == len(terms) and all(subject is choices[0][0] for subject, _ in choices):
            lists = ", ".join(source for _, source in choices)
            self.wanted.append((f"[{lists}]", "any", partial(_allow_all, choices[0][0])))

    def _choices(self, term: Node, scope: Scope) -> Iterator[tuple[Type, str]]:
        operation = term.operation()
        if operation and operation[1] == "==":
            for left, right in (operation[::2], operation[::-2]):
                if right.is_constant and (subject := _subject(left, scope)):
                    yield subject, f"[{right.text}]"
        elif len(arguments := term.call("contains")) == 2:
            subject, source = _subject(arguments[1], scope), self._constant(arguments[0])
            if subject and source:
                yield subject, source

    def _want(self, node: Node, subject: Type | None, use: Callable[[Type, Any], None]) -> None:
        if subject and (source := self._constant(node)):
            self.wanted.append((source, "any", partial(use, subject)))

    def _constant(self, node: Node, within: tuple[str, ...] = ()) -> str | None:
        name = node.text.removeprefix("local.")
        if name != node.text and name in self.declarations.locals and name not in within:
            found = parse_expression(self.declarations.locals[name].source)
            return self._constant(found, (*within, name)) if found else None
        if arguments := node.call("toset", "tolist"):
            return self._constant(arguments[0], within)
        if (arguments := node.call("keys")) and (source := self._constant(arguments[0], within)):
            return f"[for key, value in ({source}) : key]"
        return node.text if node.is_constant else None


def _subject(node: Node, scope: Scope) -> Type | None:
    """The part that a reference names, if the rule holds for it whenever it has a value."""
    part = _part((node.call("lower", "upper") or [node])[0], scope)
    return part if part and all(_is_within(part, guard) for guard in scope.guards) else None


def _is_within(part: Type, whole: Type) -> bool:
    return part is whole or any(_is_within(part, inner) for inner in whole.parts.values())


def _part(node: Node, scope: Scope) -> Type | None:
    """The part of the variable that a reference such as `item.port` names."""
    text = node.text
    for root, type_ in scope.names.items():
        if text == root or text.startswith(f"{root}."):
            return type_.at(tuple(text.removeprefix(root).split(".")[1:]))
    return None


def _null_test(node: Node, operator: str, scope: Scope) -> Type | None:
    """The part that is compared with null."""
    operation = node.operation()
    if not operation or operation[1] != operator or operation[2].text != "null":
        return None
    return _part(operation[0], scope)


def _allow(subject: Type, choices: Any) -> None:
    fits = values.is_number if subject.kind == "number" else lambda choice: isinstance(choice, str)
    if subject.kind in ("string", "number") and isinstance(choices, list):
        earlier = subject.hints.get("allowed", choices)
        if allowed := [choice for choice in choices if fits(choice) and choice in earlier]:
            subject.hints["allowed"] = list(dict.fromkeys(allowed))


def _allow_all(subject: Type, lists: list[Any]) -> None:
    _allow(subject, list(values.leaves(lists)))


def _bound(hint: str, subject: Type, limit: Any) -> None:
    if subject.kind == "number" and values.is_number(limit):
        subject.hints[hint] = limit


def _limit_length(operator: str, subject: Type, limit: Any) -> None:
    if isinstance(limit, int):
        subject.hints |= {hint: limit + offset for hint, offset in _LENGTHS[operator]}
