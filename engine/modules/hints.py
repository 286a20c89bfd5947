"""What the engine's schema leaves out: attribute order, `optional()` defaults, and simple rules as hints."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from engine import values
from engine.modules.constants import evaluate_all
from engine.modules.declarations import Declarations
from engine.modules.schema import Input
from engine.modules.syntax import Node, parse_expression
from engine.modules.types import COLLECTIONS, EACH, Type

Scope = dict[str, Type]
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


def add_hints(inputs: dict[str, Input], declarations: Declarations) -> None:
    reader = _Reader(declarations)
    for name, variable in inputs.items():
        if "object" in variable.type_source and (node := parse_expression(variable.type_source)):
            reader.read_type(node, variable.type)
        for rule in declarations.variables[name].inner("validation"):
            if node := parse_expression(rule.attributes["condition"].source):
                reader.read_condition(node, {f"var.{name}": variable.type})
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
        terms = [term for term in node.operands("||") if not _null_test(term, "==", scope)]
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
            if _null_test(test, "==", scope) and then.text == "true":
                self.read_condition(otherwise, scope)
            elif _null_test(test, "!=", scope) and otherwise.text == "true":
                self.read_condition(then, scope)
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
        collection = _subject((source.call("values") or [source])[0], scope)
        if collection and collection.kind in COLLECTIONS and not filters:
            self.read_condition(body, scope | {names[-1].text: collection.parts[EACH]})

    def _read_comparison(self, left: Node, operator: str, right: Node, scope: Scope) -> None:
        if arguments := left.call("length"):
            self._want(right, _subject(arguments[0], scope), partial(_limit_length, operator))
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
        if operation and operation[1] == "==" and operation[2].is_constant:
            if subject := _subject(operation[0], scope):
                yield subject, f"[{operation[2].text}]"
        elif len(arguments := term.call("contains")) == 2:
            subject, source = _subject(arguments[1], scope), self._constant(arguments[0])
            if subject and source:
                yield subject, source

    def _want(self, node: Node, subject: Type | None, use: Callable[[Type, Any], None]) -> None:
        if subject and (source := self._constant(node)):
            self.wanted.append((source, "any", partial(use, subject)))

    def _constant(self, node: Node) -> str | None:
        local = self.declarations.locals.get(node.text.removeprefix("local."))
        found = parse_expression(local.source) if local and node.text.startswith("local.") else node
        if found and (arguments := found.call("toset", "tolist")):
            found = arguments[0]
        return found.text if found and found.is_constant else None


def _subject(node: Node, scope: Scope) -> Type | None:
    """The part of the variable that a reference such as `item.port` names."""
    text = (node.call("lower", "upper") or [node])[0].text
    for root, type_ in scope.items():
        if text == root or text.startswith(f"{root}."):
            return type_.at(tuple(text.removeprefix(root).split(".")[1:]))
    return None


def _null_test(node: Node, operator: str, scope: Scope) -> bool:
    operation = node.operation()
    if not operation or operation[1] != operator or operation[2].text != "null":
        return False
    return _subject(operation[0], scope) is not None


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
