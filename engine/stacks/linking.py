"""Checking that everything a stack refers to exists, and that nothing goes round in a circle."""

import re
from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from engine.modules.outline import Block
from engine.modules.schema import Schema
from engine.stacks.code import Code, Reference, StackError, codes_in, has_flag, items_in, labels_in, names_of
from engine.stacks.definition import Definition

_TOKEN = re.compile(r"identity_token\.([\w-]+)\.jwt")
# By root: the names that may follow it. None allows any.
_Scope = Mapping[str, Collection[str] | None]


def require_sound_references(definition: Definition) -> None:
    _check_components(definition)
    _check_deployments(definition)
    for blocks in (definition.stack, definition.deploying):
        uses = {name: names_of("local", code.references()) for name, code in blocks.locals.items()}
        _require_no_cycle("local", uses, {name: code.place for name, code in blocks.locals.items()})
    _require_no_cycle(
        "component", definition.needs, {name: one.place for name, one in definition.components.items()}
    )


def require_fitting_modules(definition: Definition, modules: Mapping[str, Schema]) -> None:
    """`modules` are by component."""
    for name, block in definition.components.items():
        inputs = modules[name].inputs
        required = [one for one in inputs if inputs[one].required]
        _require_inputs(block, inputs, required, f"the module of component “{name}”")
    blocks = [
        block
        for kind, named in definition.stack.by_kind.items()
        if kind != "removed"
        for block in named.values()
    ]
    for reference in (one for block in blocks for code in codes_in(block) for one in code.references()):
        if reference.root != "component" or reference.name not in modules:
            continue
        has_instances = "for_each" in definition.components[reference.name].attributes
        output = reference.path[1 + has_instances : 2 + has_instances]
        if output and output[0] not in ("[]", *(one.name for one in modules[reference.name].outputs)):
            raise StackError(reference.place, f"component “{reference.name}” has no output “{output[0]}”.")


def tokens_of(definition: Definition, deployment: str) -> dict[str, str]:
    """By variable, the name of the identity token that fills it."""
    items = items_in(definition.deployments[deployment], "inputs") or {}
    return {name: match[1] for name, code in items.items() if (match := _TOKEN.fullmatch(code.source))}


def group_of(definition: Definition, deployment: str) -> Block | None:
    block = definition.deployments[deployment]
    if "deployment_group" not in block.attributes:
        return None
    code = Code.of(block, "deployment_group")
    name = re.match(r'"?(?:deployment_group\.)?([\w-]*)', code.source)
    if name is None or name[1] not in definition.deploying["deployment_group"]:
        raise StackError(code.place, "there is no such deployment_group.")
    return definition.deploying["deployment_group"][name[1]]


def _check_components(definition: Definition) -> None:
    stack = definition.stack
    if not definition.components and not stack["removed"]:
        raise StackError("", "The stack has no component block.")
    usual: _Scope = {"var": stack["variable"], "local": stack.locals, "component": definition.components}
    required = stack.attributes_of("required_providers")
    _require_known(stack.locals.values(), usual)
    for block in stack["variable"].values():
        Code.of(block, "type")
    for block in stack["output"].values():
        _require_known([Code.of(block, "value")], usual)
    for block in stack["provider"].values():
        if block.labels[0] not in required:
            raise StackError(block.place, f"“{block.labels[0]}” is not in required_providers.")
        _require_known(codes_in(block), {**usual, **_each_in(block)}, labels_in(block))
    for block in (*definition.components.values(), *stack["removed"].values()):
        for name in block.attributes.keys() - {"from"}:
            own = {"provider": required} if name == "providers" else {}
            _require_known(
                [Code.of(block, name)], {**usual, **own, **(_each_in(block) if name != "for_each" else {})}
            )
        if "providers" in block.attributes:
            _require_providers(Code.of(block, "providers"), stack["provider"])
    for block in stack["removed"].values():
        Code.of(block, "from")


def _each_in(block: Block) -> _Scope:
    return {"each": ("key", "value")} if "for_each" in block.attributes else {}


def _require_providers(code: Code, providers: Mapping[str, Block]) -> None:
    if (items := code.items()) is None or not all(
        one.source.startswith("provider.") for one in items.values()
    ):
        raise StackError(code.place, "write providers as { name = provider.TYPE.NAME }.")
    for reference in code.references():
        if reference.root == "provider" and ".".join(reference.path[:2]) not in providers:
            raise StackError(reference.place, f"there is no provider.{'.'.join(reference.path[:2])}.")


def _check_deployments(definition: Definition) -> None:
    deploying, variables = definition.deploying, definition.stack["variable"]
    usual: _Scope = {"local": deploying.locals, "store": ["varset"]}
    _require_known(deploying.locals.values(), usual)
    for kind in ("orchestrate", "deployment_auto_approve"):
        for check in (check for rule in deploying[kind].values() for check in rule.blocks):
            codes = [Code.of(check, "condition"), Code.of(check, "reason")]
            _require_known(codes, {**usual, "context": None, "deployment": definition.deployments})
    for block in deploying["deployment_group"].values():
        _require_known(codes_in(block), {"deployment_auto_approve": deploying["deployment_auto_approve"]})
    for block in deploying["identity_token"].values():
        _require_known([Code.of(block, "audience")], usual)
    for name, block in definition.deployments.items():
        group_of(definition, name)
        required = [one for one in variables if "default" not in variables[one].attributes]
        _require_inputs(block, variables, required, "the stack")
        if "inputs" not in block.attributes:
            continue
        inputs, tokens = Code.of(block, "inputs"), tokens_of(definition, name)
        for variable, code in (inputs.items() or {"": inputs}).items():
            is_token = variable in tokens
            _require_known([code], {"identity_token": deploying["identity_token"]} if is_token else usual)
            if is_token and not has_flag(variables[variable], "ephemeral"):
                raise StackError(code.place, f"“{variable}” gets a token, so it must be ephemeral.")
    codes = [
        code for named in deploying.by_kind.values() for block in named.values() for code in codes_in(block)
    ]
    for reference in (one for code in codes for one in code.references() if one.root == "store"):
        if ".".join(reference.path[:2]) not in deploying["store"]:
            raise StackError(reference.place, f"there is no store.{'.'.join(reference.path[:2])}.")


def _require_inputs(block: Block, known: Collection[str], required: list[str], owner: str) -> None:
    """Only where they are written out. The engine reports on the rest."""
    if (items := items_in(block, "inputs")) is None:
        return
    for name, code in items.items():
        if name not in known:
            raise StackError(code.place, f"{owner} has no variable “{name}”.")
    if missing := [name for name in required if name not in items]:
        raise StackError(block.place, f"{owner} needs a value for: {', '.join(missing)}.")


def _require_known(codes: Iterable[Code], scope: _Scope, bound: Iterable[str] = ()) -> None:
    for reference in (one for code in codes for one in code.references(bound)):
        names = scope.get(reference.root, ())
        if names is not None and reference.name not in names:
            raise StackError(reference.place, _why_unknown(reference, scope))


def _why_unknown(reference: Reference, scope: _Scope) -> str:
    if reference.root == "identity_token" and reference.root not in scope:
        return "a token can only be the whole value of a deployment's input, as identity_token.NAME.jwt."
    return f"there is no {reference}." if reference.root in scope else f"{reference} cannot be used here."


def _require_no_cycle(kind: str, uses: Mapping[str, list[str]], places: Mapping[str, str]) -> None:
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        chain = " → ".join(f"{kind}.{name}" for name in circle)
        raise StackError(places[circle[0]], f"these depend on each other in a circle: {chain}.") from None
