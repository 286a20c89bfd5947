"""The base of every hand-written form."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest

from core.errors import Refused


class Renderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


class Form(forms.Form):
    use_required_attribute = False

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.label_suffix = ""

    @contextmanager
    def showing_refusals(self) -> Iterator[None]:
        """A service's refusal becomes an error at its field, and the code after the block runs."""
        try:
            yield
        except Refused as refusal:
            self.add_error(refusal.field if refusal.field in self.fields else None, str(refusal))

    def choose_from(self, **querysets: Any) -> None:
        for name, queryset in querysets.items():
            self.fields[name].queryset = queryset  # type: ignore[attr-defined]


def posted(request: HttpRequest) -> Any:
    """The data to bind a form to: none unless this is a POST, even an empty one."""
    return request.POST if request.method == "POST" else None


def summary_of(form: forms.BaseForm) -> list[tuple[str, str]]:
    """(field id, message) for each error."""
    at_fields = [(field.auto_id, f"{field.label}: {error}") for field in form for error in field.errors]
    return [("", str(error)) for error in form.non_field_errors()] + at_fields


def row_field(label: Any, **options: Any) -> "forms.ModelChoiceField[Any]":
    """A menu of rows. `Form.choose_from` says which."""
    return forms.ModelChoiceField(None, label=label, **options)


def rows_field(label: Any, **options: Any) -> "forms.ModelMultipleChoiceField[Any]":
    widget = forms.CheckboxSelectMultiple
    return forms.ModelMultipleChoiceField(None, label=label, required=False, widget=widget, **options)


def password_field(label: Any, *, new: bool) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password" if new else "current-password"})
    return forms.CharField(label=label, strip=False, widget=widget)


def text_area(rows: int = 3, *, code: bool = False) -> forms.Textarea:
    return forms.Textarea({"rows": rows, **({"class": "code", "spellcheck": "false"} if code else {})})
