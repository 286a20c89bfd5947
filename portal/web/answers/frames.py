"""What surrounds every control. A form has hundreds, and a template draws each several times slower."""

from functools import lru_cache
from typing import TYPE_CHECKING

from django.template.loader import render_to_string
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from portal.web.answers.slots import Mode

if TYPE_CHECKING:
    from portal.web.answers.widgets import Widget

_INSIDE = """
  <div class="hint" id="{path}:hint">{notes}{hint}</div>
  <p class="fault" id="{path}:fault" aria-live="polite">{fault}</p>
  <input type="hidden" name="{path}:layout" value="{layout}">
  {control}{secret}
  <label class="mode{mode_class}">{send} <select name="{path}:mode">{modes}</select></label>
"""
_SINGLE = '<div class="field{field_class}"><label for="{path}">{label}</label>' + _INSIDE + "</div>"
_GROUP = (
    '<fieldset id="{path}" aria-describedby="{path}:hint {path}:fault" class="field{field_class}">'
    '<legend class="{legend_class}">{label}</legend>' + _INSIDE + "</fieldset>"
)


def field_html(widget: "Widget", notes: str = "") -> SafeString:
    """`notes` goes under the label. As in a template, whatever is not marked safe is escaped."""
    slot, fault, hint, context = widget.slot, widget.fault, widget.hint, {"w": widget}
    send, modes = _mode_menu(widget.entry.mode, slot.required, slot.nullable, get_language())
    label = widget.label
    if widget.is_optional:
        label = format_html('{} <span class="optional">{}</span>', label, _("(optional)"))
    return format_html(
        _GROUP if widget.is_group else _SINGLE,
        path=widget.path,
        field_class=" has-fault" if fault else "",
        legend_class="unseen" if widget.is_named_by_key else "",
        label=label,
        notes=notes,
        hint=hint and format_html("<p>{}</p>", hint),
        fault=fault.message if fault else "",
        layout=widget.entry.layout,
        control=render_to_string(widget.control, context),
        secret=render_to_string("answers/controls/secret.html", context) if slot.secret else "",
        mode_class=" in-use" if widget.shows_mode else " on-fault" if slot.is_collection else "",
        send=send,
        modes=modes,
    )


@lru_cache(maxsize=128)
def _mode_menu(chosen: Mode, required: bool, nullable: bool, _language: str) -> tuple[str, SafeString]:
    """Its label and its options."""
    offered = [(Mode.AUTOMATIC, _("As usual")), (Mode.EXACT, _("Exactly as entered"))]
    if not required:
        offered.append((Mode.DEFAULT, _("The default")))
    if nullable or chosen == Mode.NULL:
        offered.append((Mode.NULL, _("No value (null)")))
    options = ((mode, " selected" * (mode == chosen), name) for mode, name in offered)
    return _("Send:"), format_html_join("", '<option value="{}"{}>{}</option>', options)
