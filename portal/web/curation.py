"""The forms with which an admin edits an offering's settings. Each yields a changed settings document."""

import re
from typing import Any

from django import forms
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from core.errors import Refused
from engine import values
from engine.modules.schema import Input
from engine.modules.types import Type
from portal.web.answers.entries import as_posted
from portal.web.answers.numbers import parse_number
from portal.web.forms import Form, rows_field, text_area
from provisioning.nocode.form_settings import Settings, settings_of
from provisioning.nocode.labels import label_for
from provisioning.nocode.models import Offering
from provisioning.nocode.questions import option_type

_UNESCAPED_BAR = re.compile(r"(?<!\\)\|")


class ListingForm(Form):
    title = forms.CharField(label=gettext_lazy("Title"), max_length=150)
    summary = forms.CharField(
        label=gettext_lazy("Summary"), max_length=300, required=False, widget=text_area(2)
    )
    icon = forms.CharField(
        label=gettext_lazy("Icon"),
        help_text=gettext_lazy(
            "The name of a Lucide icon, such as database, cloud, server, globe or shield-check."
        ),
        required=False,
    )
    category = forms.CharField(label=gettext_lazy("Category"), max_length=60, required=False)
    is_restricted = forms.BooleanField(label=gettext_lazy("Only these projects may order it"), required=False)
    projects = rows_field(gettext_lazy("Projects"))
    provider_configurations = rows_field(
        gettext_lazy("Provider configurations"),
        help_text=gettext_lazy("Used for each provider that the module does not configure itself."),
    )

    def __init__(self, data: Any, offering: Offering) -> None:
        self.offering, organization = offering, offering.organization
        chosen = {
            "projects": offering.projects.all(),
            "provider_configurations": offering.provider_configurations.all(),
        }
        super().__init__(
            data, initial=settings_of(offering) | chosen | {"is_restricted": offering.is_restricted}
        )
        self.choose_from(
            projects=organization.projects.all(),
            provider_configurations=organization.provider_configurations.all(),
        )
        if not organization.provider_configurations.exists():
            del self.fields["provider_configurations"]

    def clean(self) -> None:
        if self.cleaned_data.get("projects") and not self.cleaned_data["is_restricted"]:
            self.add_error(
                "is_restricted", _("Tick this to limit it to the chosen projects, or untick them all.")
            )

    def document(self) -> Settings:
        listing = {key: self.cleaned_data.get(key, "") for key in ("title", "summary", "icon", "category")}
        return settings_of(self.offering) | listing


class QuestionForm(Form):
    label = forms.CharField(label=gettext_lazy("Label"), max_length=150, required=False)
    help = forms.CharField(
        label=gettext_lazy("Help text"), required=False, max_length=5000, widget=text_area()
    )
    options = forms.CharField(
        label=gettext_lazy("Dropdown options"),
        help_text=gettext_lazy("One on each line. To label one, write: small | Small (2 GB)"),
        required=False,
        widget=text_area(4, code=True),
    )
    default = forms.CharField(label=gettext_lazy("Default"), required=False, widget=text_area(1, code=True))
    fixed = forms.CharField(label=gettext_lazy("Fixed value"), required=False, widget=text_area(1, code=True))
    locked = forms.BooleanField(label=gettext_lazy("Cannot change after creation"), required=False)
    section = forms.CharField(
        label=gettext_lazy("Section"),
        help_text=gettext_lazy(
            "A question with a section or a position is shown up front, not under More options."
        ),
        max_length=100,
        required=False,
    )
    order = forms.IntegerField(label=gettext_lazy("Position"), required=False)
    shown_if = forms.ChoiceField(label=gettext_lazy("Show only if this other question…"), required=False)
    equals = forms.CharField(
        label=gettext_lazy("…has this answer"),
        help_text=gettext_lazy("If empty, any answer but No or an empty one."),
        required=False,
    )

    def __init__(self, data: Any, offering: Offering, variable: Input) -> None:
        self.offering, self.variable, self.own = offering, variable, offering.variables.get(variable.name, {})
        self.inputs = offering.version.schema.inputs
        super().__init__(data, initial=self._initial())
        others = [
            (name, name) for name, item in self.inputs.items() if item is not variable and not item.sensitive
        ]
        self.fields["shown_if"].choices = [("", _("Always show it")), *others]  # type: ignore[attr-defined]
        self.fields["label"].widget.attrs["placeholder"] = label_for(variable.name)
        self.fields["help"].widget.attrs["placeholder"] = variable.description
        as_json = (
            ""
            if variable.type.kind in ("string", "number", "bool")
            else " " + _("Write a list, map or object in JSON.")
        )
        self.fields["default"].help_text = _("For new orders, in place of the module's default.") + as_json
        self.fields["fixed"].help_text = (
            _("The question is hidden, and every request gets this value.") + as_json
        )
        unsuitable = {"options", "default", "fixed"} if variable.sensitive else set()
        unsuitable |= set() if option_type(variable.type).is_simple else {"options"}
        for name in unsuitable:
            del self.fields[name]

    def document(self) -> Settings:
        """Raises Refused. A value whose field was left alone is kept exactly as stored."""
        given = {
            name: as_posted(value) if isinstance(value, str) else value
            for name, value in self.cleaned_data.items()
        }
        own = {key: given[key] for key in ("label", "help", "section", "locked") if given.get(key)}
        own |= {"order": given["order"]} if given.get("order") is not None else {}
        for key in ("options", "default", "fixed"):
            if given.get(key) and given[key] == self.initial.get(key):
                own[key] = self.own[key]
            elif given.get(key):
                own[key] = (
                    self._options(given[key])
                    if key == "options"
                    else _typed(self.variable.type, given[key], key)
                )
        if other := given.get("shown_if"):
            equals = (
                {"equals": _typed(self.inputs[other].type, given["equals"], "equals")}
                if given.get("equals")
                else {}
            )
            own["shown_if"] = {"variable": other, **equals}
        return settings_of(self.offering) | {"variables": self.offering.variables | {self.variable.name: own}}

    def _initial(self) -> Settings:
        own, condition = self.own, self.own.get("shown_if", {})
        options = [
            (_shown(item["value"]).replace("|", "\\|"), item.get("label")) for item in own.get("options", [])
        ]
        return own | {
            **{key: _shown(own[key]) for key in ("default", "fixed") if key in own},
            "options": "\n".join(f"{value} | {label}" if label else value for value, label in options),
            "shown_if": condition.get("variable"),
            "equals": _shown(condition["equals"]) if "equals" in condition else "",
        }

    def _options(self, text: str) -> list[Settings]:
        options = []
        for line in filter(str.strip, text.split("\n")):
            written, *label = (part.strip() for part in _UNESCAPED_BAR.split(line, maxsplit=1))
            value = _typed(option_type(self.variable.type), written.replace("\\|", "|"), "options")
            options.append({"value": value, **({"label": label[0]} if any(label) else {})})
        return options


class OutputsForm(Form):
    next_steps = forms.CharField(
        label=gettext_lazy("Next steps"),
        help_text=gettext_lazy("Markdown, shown when the order is ready. Quote an output as {{ name }}."),
        required=False,
        widget=text_area(6, code=True),
    )

    def __init__(self, data: Any, offering: Offering) -> None:
        super().__init__(data, initial={"next_steps": offering.next_steps})
        self.offering, self.names = offering, [output.name for output in offering.version.schema.outputs]
        for name in self.names:
            own = offering.outputs.get(name, {})
            self.fields[f"{name}.label"] = forms.CharField(
                label=_("Label"), max_length=150, required=False, initial=own.get("label")
            )
            self.fields[f"{name}.label"].widget.attrs["placeholder"] = label_for(name)
            self.fields[f"{name}.order"] = forms.IntegerField(
                label=_("Position"), required=False, initial=own.get("order")
            )
            self.fields[f"{name}.hidden"] = forms.BooleanField(
                label=_("Hidden"), required=False, initial=own.get("hidden")
            )

    @property
    def rows(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [
            (name, [self[f"{name}.{key}"] for key in ("label", "order", "hidden")]) for name in self.names
        ]

    def document(self) -> Settings:
        outputs = dict(self.offering.outputs)
        for name in self.names:
            given = {key: self.cleaned_data.get(f"{name}.{key}") for key in ("label", "order", "hidden")}
            outputs[name] = {key: value for key, value in given.items() if value or type(value) is int}
        next_steps = as_posted(self.cleaned_data.get("next_steps", ""))
        return settings_of(self.offering) | {"outputs": outputs, "next_steps": next_steps}


class ImportForm(Form):
    file = forms.FileField(
        label=gettext_lazy("Settings file"),
        help_text=gettext_lazy("It replaces all of this form's settings."),
    )


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return (
            value
            if value and value == value.strip() and not value.startswith('"') and value != "null"
            else values.dumps(value)
        )
    return values.as_text(value) if values.is_number(value) else values.dumps(value)


def _typed(type_: Type, text: str, field: str) -> Any:
    """Plain for text, numbers and yes or no. JSON for the rest, for null, and for text in quotes."""
    try:
        if text == "null" or text.startswith('"') or not type_.is_simple:
            return values.loads(text)
        if type_.kind == "dynamic" and text.startswith(("[", "{")):
            return values.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refused(_("This is not valid JSON: %(cause)s") % {"cause": error}, field=field) from None
    try:
        if type_.kind == "bool":
            return {"true": True, "yes": True, "false": False, "no": False}[text.lower()]
        return parse_number(text) if type_.kind == "number" else text
    except KeyError:
        raise Refused(_("Write yes or no."), field=field) from None
    except ValueError as error:
        raise Refused(f"{text}: {error}", field=field) from None
