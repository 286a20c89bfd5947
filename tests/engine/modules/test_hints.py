import pytest

from engine.modules.inspection import inspect_module
from tests.support.modules import write

AB = {"allowed": ["a", "b"]}
ITEMS = "list(object({ kind = optional(string), port = optional(number) }))"
LOCALS = (
    'locals {\n  sizes = { b = 1, a = 2 }\n  names = keys(local.sizes)\n  top = 9\n}\nvariable "other" {}\n'
)
# The type, a rule about X, and the hints that it gives by path.
RULES = [
    ("string", 'contains(["a", "b"], X)', {"": AB}),
    ("string", 'X == "a" || "b" == X', {"": AB}),
    ("string", 'X == null || contains(toset(["a", "b"]), lower(X))', {"": AB}),
    ("string", 'X != null ? contains(["a", "b"], X) : true', {"": AB}),
    ("string", 'try(contains(["a", "b"], X), true)', {"": AB}),
    ("string", 'can(index(["a", "b"], X))', {"": AB}),
    ("string", 'can(regex("^(a|b)$", X))', {"": AB}),
    ("string", "contains(local.names, X)", {"": AB}),
    ("string", 'X == "" || contains(["a"], X)', {"": {"allowed": ["", "a"]}}),
    ("string", "length(X) > 2 && length(X) < 9", {"": {"min_length": 3, "max_length": 8}}),
    ("number", "contains([1, 7], X)", {"": {"allowed": [1, 7]}}),
    ("number", "X >= -1 && X <= local.top", {"": {"min": -1, "max": 9}}),
    ("number", "X == null || (0 < X && X < 1)", {"": {"above": 0, "below": 1}}),
    ("list(string)", "length(X) == 2", {"": {"min_length": 2, "max_length": 2}}),
    ("set(string)", 'length(setsubtract(X, ["a", "b"])) == 0', {"*": AB}),
    ("map(number)", "alltrue([for key, value in X : value >= 1])", {"*": {"min": 1}}),
    (ITEMS, 'alltrue([for i in X : i.kind == null || contains(["a", "b"], i.kind)])', {"*.kind": AB}),
    (ITEMS, "X == null ? true : alltrue([for i in X : i.port <= 9])", {"*.port": {"max": 9}}),
    # A control must never withhold a value that the rule allows.
    ("string", '!contains(["a", "b"], X)', {}),
    ("string", 'contains(["a", "b"], X) == false', {}),
    ("string", 'contains(["a", "b"], X) || startswith(X, "x")', {}),
    ("string", 'var.other == null || contains(["a", "b"], X)', {}),
    ("string", 'contains(["a", var.other], X)', {}),
    ("string", 'can(regex("^(a|b)", X))', {}),
    ("number", "X >= 5 && X <= 9 || X == 0", {}),
    ("number", "X == 0 || X >= 5 && X <= 9", {}),
    ("number", "X + 1 >= 5", {}),
    ("map(string)", 'alltrue([for key, value in X : contains([key, "a"], value)])', {}),
    (ITEMS, 'alltrue([for i in X : i.port == null || contains(["a", "b"], i.kind)])', {}),
    (ITEMS, 'alltrue([for i in X : contains(["a", "b"], i.kind) if i.port == 1])', {}),
    (ITEMS, 'anytrue([for i in X : contains(["a", "b"], i.kind)])', {}),
]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    blocks = [
        f'variable "v{index}" {{\n  type = {type_}\n  validation {{\n'
        f'    condition = {rule.replace("X", f"var.v{index}")}\n    error_message = "No."\n  }}\n}}\n'
        for index, (type_, rule, _) in enumerate(RULES)
    ]
    blocks.append(
        'variable "disk" {\n  type = object({ size = optional(number, 4 * 2), kind = string })\n}\n'
    )
    return inspect_module(
        write(tmp_path_factory.mktemp("hints"), {"main.tf": LOCALS + "".join(blocks)})
    ).inputs


def hints_in(type_, path=""):
    found = {path: type_.hints} if type_.hints else {}
    for name, part in type_.parts.items():
        found |= hints_in(part, f"{path}.{name}".lstrip("."))
    return found


@pytest.mark.parametrize("index", range(len(RULES)), ids=[rule for _, rule, _ in RULES])
def test_a_simple_rule_gives_hints_and_any_other_gives_none(inputs, index):
    assert hints_in(inputs[f"v{index}"].type) == RULES[index][2]


def test_attributes_keep_the_authors_order_and_their_defaults(inputs):
    parts = inputs["disk"].type.parts
    assert [(name, part.default) for name, part in parts.items()] == [("size", 8), ("kind", None)]
