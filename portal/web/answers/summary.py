"""Answers as a list to read: on the check page, the workspace and the run."""

from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _

from engine import values
from engine.modules.schema import Input
from engine.modules.types import Type
from engine.values import Values
from provisioning.nocode.form_settings import Settings
from provisioning.nocode.labels import label_for
from provisioning.nocode.questions import Questionnaire
from provisioning.runs.models import Run
from provisioning.runs.run_inputs import variables_of

_FEW_DEFAULTS = 5


@dataclass(frozen=True)
class Shown:
    value: Any
    is_default: bool
    is_secret: bool


@dataclass(frozen=True)
class Line:
    label: str
    now: Shown
    # Set only where the answer differs from the earlier one.
    before: Shown | None = None


def lines_to_review(questionnaire: Questionnaire, given: Values) -> tuple[list[Line], list[Line]]:
    """The lines to show, and those of a long form that were left at their defaults."""
    answers, hidden = questionnaire.settle(given), questionnaire.hidden(given)
    earlier = questionnaire.held if questionnaire.basis else answers
    lines = []
    for name, question in questionnaire.questions.items():
        own = questionnaire.settings.get(name, {})
        # An upgrade can move a default, which changes the value of a question that was left alone.
        known = questionnaire.known_inputs.get(name, question.input)
        now = _shown(own, answers, question.input, question.secret)
        before = _shown(own, earlier, known, question.secret or known.is_secret)
        differs = not values.same(answers.get(name, question.input.default), earlier.get(name, known.default))
        differs |= now.is_default != before.is_default and not question.locked
        if differs or name not in hidden:
            is_known = name in questionnaire.known_inputs and not question.input.ephemeral
            lines.append(Line(question.label, now, before if differs and is_known else None))
    untouched = [line for line in lines if line.now.is_default and not line.before]
    if len(untouched) <= _FEW_DEFAULTS:
        return lines, []
    return [line for line in lines if line not in untouched], untouched


def lines_of_run(run: Run, settings: Settings, earlier: Run | None = None) -> list[Line]:
    """What was answered, and how it differs from `earlier`. What the admin fixed is not shown."""
    inputs, lines = run.configuration.schema.inputs, []
    held, known = (earlier.answers, earlier.configuration.schema.inputs) if earlier else ({}, {})
    secret = {*run.secret_answers, *(earlier.secret_answers if earlier else ())}
    # An answer that has gone does not fall back on its default if a variable takes its place.
    dropped = held.keys() - run.answers.keys()
    supplied = dropped & variables_of(run).supplied if dropped else set()
    for name in {**run.answers, **held}:
        own, variable = settings.get(name, {}), inputs.get(name)
        if variable is None or "fixed" in own or variable.ephemeral:
            continue
        now, before = _shown(own, run.answers, variable, name in secret or variable.sensitive), None
        if name in supplied:
            before = _shown(own, held, known[name], now.is_secret or known[name].sensitive)
            now = Shown(_("Supplied by an admin"), is_default=False, is_secret=False)
        elif (was := known.get(name)) and not values.same(
            run.answers.get(name, variable.default), held.get(name, was.default)
        ):
            before = _shown(own, held, was, now.is_secret or was.is_secret)
        lines.append(Line(own.get("label") or label_for(name), now, before))
    return lines


def _shown(own: Settings, answers: Values, variable: Input, secret: bool) -> Shown:
    labels = {values.as_text(option["value"]): option.get("label") for option in own.get("options", [])}

    def labelled(value: Any) -> Any:
        return (
            [labelled(item) for item in value]
            if isinstance(value, list)
            else labels.get(values.as_text(value)) or value
        )

    value = None if secret else spelled_out(variable.type, answers.get(variable.name, variable.default))
    return Shown(labelled(value), variable.name not in answers, secret)


def spelled_out(type_: Type, value: Any) -> Any:
    """Objects as the form showed them: under their labels, and with the defaults that were left alone."""
    if type_.kind == "object" and isinstance(value, dict):
        labels = [label_for(name) for name in type_.parts]
        shown = {}
        for label, (name, part) in zip(labels, type_.parts.items(), strict=True):
            item = part.default if value.get(name) is None else value[name]
            if item is not None or not part.optional:
                shown[label if labels.count(label) == 1 else name] = spelled_out(part, item)
        return shown
    if type_.kind == "map" and isinstance(value, dict):
        return {key: spelled_out(type_.element, item) for key, item in value.items()}
    if type_.kind in ("list", "set") and isinstance(value, list):
        return [spelled_out(type_.element, item) for item in value]
    if type_.kind == "tuple" and isinstance(value, list) and len(value) == len(type_.parts):
        return list(map(spelled_out, type_.parts.values(), value))
    return value
