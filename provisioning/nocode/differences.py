"""How two versions of a module differ, for someone deciding whether to upgrade."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.utils.translation import gettext as _

from engine import values
from engine.modules.schema import Input, Schema
from provisioning.nocode.labels import label_for
from provisioning.nocode.models import Offering


@dataclass(frozen=True)
class Difference:
    kind: str  # added, removed or changed
    subject: str
    sentence: str


def differences(offering: Offering, old: Schema, new: Schema) -> list[Difference]:
    found = []
    for name in {**new.inputs, **old.inputs}:
        own = offering.variables.get(name, {})
        if "fixed" not in own:
            label = own.get("label") or label_for(name)
            changes = _of_input(old.inputs.get(name), new.inputs.get(name))
            found += [Difference(kind, label, sentence) for kind, sentence in changes]
    before, after = ([_output_label(offering, item.name) for item in schema.outputs] for schema in (old, new))
    found += _of_lists(before, after, _("A new result."), _("No longer one of the results."))
    return found + _of_lists(
        old.resources, new.resources, _("A new resource."), _("No longer one of the resources.")
    )


def _of_input(old: Input | None, new: Input | None) -> Iterator[tuple[str, str]]:
    if new is None:
        yield "removed", _("No longer asked.")
    elif old is None:
        yield "added", _("A new question.") if new.required else _("A new, optional question.")
    else:
        if old.type.to_engine() != new.type.to_engine():
            yield "changed", _("Takes a different kind of answer.")
        if new.required and not old.required:
            yield "changed", _("Now needs an answer.")
        elif not new.required and not old.required and not values.same(old.default, new.default):
            defaults = {"old": values.dumps(old.default), "new": values.dumps(new.default)}
            secret = old.sensitive or new.sensitive
            yield (
                "changed",
                _("Has a new default.")
                if secret
                else _("The default was %(old)s and is now %(new)s.") % defaults,
            )
        if [rule.condition for rule in old.rules] != [rule.condition for rule in new.rules]:
            yield "changed", _("Has different rules.")


def _of_lists(old: list[str], new: list[str], added: str, removed: str) -> list[Difference]:
    return [Difference("added", name, added) for name in new if name and name not in old] + [
        Difference("removed", name, removed) for name in old if name and name not in new
    ]


def _output_label(offering: Offering, name: str) -> str:
    own = offering.outputs.get(name, {})
    return "" if own.get("hidden") else own.get("label") or label_for(name)
