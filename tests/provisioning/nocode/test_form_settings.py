from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import Refused
from engine import values
from provisioning.nocode.form_settings import clean_settings, from_yaml, to_yaml
from tests.support.modules import ROOT

FILE = """\
title: Base de données 数据库
next_steps: |
  Connect to {{ host }}.
  Then log in.
variables:
  size:
    options:
      - small
      - {value: large, label: Large}
    locked: true
"""
SETTINGS = {
    "title": "Base de données 数据库",
    "next_steps": "Connect to {{ host }}.\nThen log in.\n",
    "variables": {
        "size": {"options": [{"value": "small"}, {"value": "large", "label": "Large"}], "locked": True}
    },
}


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(FILE.encode(), id="UTF-8"),
        pytest.param(FILE.encode("utf-8-sig"), id="BOM"),
        pytest.param(FILE.replace("\n", "\r\n").encode("utf-8-sig"), id="BOM and CRLF"),
        pytest.param(FILE.replace("\n", "\r").encode(), id="CR"),
        pytest.param(FILE.replace("\n", "\r\n").encode("utf-16"), id="UTF-16"),
        pytest.param(f"\ufeff{FILE}".encode("utf-16-be"), id="UTF-16, big end first"),
        pytest.param(FILE.replace("  ", "    ").rstrip().encode(), id="wide indents, no last newline"),
        pytest.param(f"---\n# Ours\n\n{FILE}\n\n...\n".encode(), id="markers and comments"),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(saved):
    assert from_yaml(saved) == SETTINGS


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("variables:\n\tsize: {}", "Line 2 is not valid YAML: YAML allows no tab here"),
        ("title:\tDatabase", "Line 1 is not valid YAML: YAML allows no tab here"),
        ("variables:\n\xa0\xa0size: {}", "Line 2 .* no-break or full-width spaces"),
        ("title:\xa0A\nicon: box", "followed by a no-break or full-width space"),
        ("title: Données".encode("cp1252"), "Save the file as UTF-8"),
        ("title: Data".encode("utf-16-le"), "Save the file as UTF-8"),
        (b"PK\x03\x04", "Save the file as UTF-8"),
        ("title: A\ntitle: B", "Line 2 .* repeated"),
        ('title: "A\nicon: box\n', "quoted scalar, line 1"),
        ("title: &a A\nsummary: *a", "Line 2 .* aliases"),
        ("title: !!bool maybe", "Line 1 .* tags"),
        ("title: !!map [a]", "Line 1 .* tags"),
        pytest.param(f"title: {'9' * 5000}", "too many digits", id="long number"),
        pytest.param(f"title: {'[' * 400}{']' * 400}", "nest too deeply", id="deep list"),
        ('title: "\\ud83d"', "half a character"),
        ("- a\n- b", "Settings: write names with their values"),
        ("titel: A", "“titel” is not a setting. The settings are: title, "),
        ("icon: no-such-picture", "icon: there is no Lucide icon"),
        ("variables: {size: {order: first}}", "variables.size.order: write a whole number"),
        ("variables: {size: {locked: sometimes}}", "variables.size.locked: write true or false"),
        ("variables: {size: {options: small}}", "variables.size.options: write a list"),
        ("variables: {size: {options: [small, null]}}", "variables.size.options: each option is one"),
        ("variables: {size: {options: [{label: Small}]}}", "“value” is missing"),
        ("variables: {size: {shown_if: {equals: 1}}}", "variables.size.shown_if: “variable” is missing"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(saved, message):
    with pytest.raises(Refused, match=message):
        from_yaml(saved)


def test_plain_words_stay_text_and_numbers_keep_their_digits():
    read = from_yaml("variables: {a: {default: [no, 010, 2024-01-01, 12:30, 1e3, 1.10, 7, true, NULL]}}")
    written = '["no", "010", "2024-01-01", "12:30", "1e3", 1.10, 7, true, null]'
    assert values.dumps(read["variables"]["a"]["default"]) == written


AWKWARD = ["", " ", "null", "NULL", "~", "no", "true", "1.10", "-0", "010", "<<", "=", "! a", "a\n", "\n a"]
TEXT = st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)
TEXT |= st.text(" \t\n\r\x85\xa0\u2028\u3000\ufeff#:-'\"\\a", max_size=6)
SINGLE = (
    TEXT
    | st.booleans()
    | st.integers()
    | st.from_regex(r"-?[1-9][0-9]*\.[0-9]+", fullmatch=True).map(Decimal)
)
VALUE = st.recursive(
    SINGLE | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=5
)


def record(required=None, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional)


VARIABLE = record(
    label=TEXT,
    help=TEXT,
    section=TEXT,
    order=st.integers(),
    options=st.lists(record({"value": SINGLE}, label=TEXT), max_size=3),
    default=VALUE,
    fixed=VALUE,
    locked=st.booleans(),
    shown_if=record({"variable": TEXT}, equals=VALUE),
)
DOCUMENT = record(
    {"variables": st.dictionaries(TEXT, VARIABLE, min_size=1, max_size=2)},
    title=TEXT,
    next_steps=TEXT,
    outputs=st.dictionaries(TEXT, record(label=TEXT, order=st.integers(), hidden=st.booleans()), max_size=2),
)


@settings(max_examples=100)
@given(DOCUMENT)
def test_any_settings_survive_export_and_import_to_the_digit(document):
    cleaned = clean_settings(document)
    assert values.dumps(from_yaml(to_yaml(cleaned).encode())) == values.dumps(cleaned)


def test_the_documented_example_is_valid():
    example = (ROOT / "docs/admin/form-settings.md").read_text().split("```yaml")[1].split("```")[0]
    assert from_yaml(example)["variables"]["backup_days"]["shown_if"] == {"variable": "backups"}
