"""Answers as a list to read: on the check page, the workspace and the run."""

from dataclasses import dataclass
from typing import Any

from engine import values
from engine.values import Values
from provisioning.nocode.form_settings import Settings
from provisioning.nocode.labels import label_for
from provisioning.nocode.questions import Questionnaire
from provisioning.runs.models import Run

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
        now, before = (
            _shown(own, source, name, question.input.default, question.secret)
            for source in (answers, earlier)
        )
        differs = (name in answers) != (name in earlier) or not values.same(
            answers.get(name), earlier.get(name)
        )
        if differs or name not in hidden:
            is_known = name in questionnaire.known_inputs and not question.input.ephemeral
            lines.append(Line(question.label, now, before if differs and is_known else None))
    untouched = [line for line in lines if line.now.is_default and not line.before]
    if len(untouched) <= _FEW_DEFAULTS:
        return lines, []
    return [line for line in lines if line not in untouched], untouched


def lines_of_run(run: Run, settings: Settings) -> list[Line]:
    """What was answered. Values that the admin fixed are not the requester's business."""
    inputs, lines = run.configuration.module_version.schema.inputs, []
    for name in run.answers:
        own = settings.get(name, {})
        if "fixed" not in own and not inputs[name].ephemeral:
            shown = _shown(own, run.answers, name, None, name in run.secret_answers)
            lines.append(Line(own.get("label") or label_for(name), shown))
    return lines


def _shown(own: Settings, answers: Values, name: str, default: Any, secret: bool) -> Shown:
    labels = {values.as_text(option["value"]): option.get("label") for option in own.get("options", [])}

    def labelled(value: Any) -> Any:
        return (
            [labelled(item) for item in value]
            if isinstance(value, list)
            else labels.get(values.as_text(value)) or value
        )

    return Shown(None if secret else labelled(answers.get(name, default)), name not in answers, secret)
