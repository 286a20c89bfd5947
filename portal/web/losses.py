"""What a plan destroys, and why, in the requester's words."""

from dataclasses import dataclass

from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from provisioning.nocode.form_settings import Settings
from provisioning.nocode.labels import label_for
from provisioning.runs import data_loss
from provisioning.runs.models import Purpose, ResourceChange, Run


@dataclass(frozen=True)
class Loss:
    change: ResourceChange
    why: str


def losses_of(run: Run) -> list[Loss]:
    changes = data_loss.losses(run)
    settings = run.workspace.order.offering.variables if changes else {}
    return [Loss(change, _why(run, change, settings)) for change in changes]


def _why(run: Run, change: ResourceChange, settings: Settings) -> str:
    if not change.cause:
        return ""
    reason, inputs = change.cause.get("reason"), change.cause.get("inputs", [])
    if reason == "replace_because_tainted":
        return _("An earlier attempt left it unfinished.")
    if reason == "replace_by_request":
        return _("An admin asked for it to be replaced.")
    named = (settings.get(name, {}).get("label") or label_for(name) for name in inputs)
    labels = pgettext("between the items of a list", ", ").join(_("“%s”") % label for label in named)
    if change.cause.get("is_certain"):
        return _("The cause is the change to %(answer)s.") % {"answer": labels}
    if run.purpose == Purpose.UPGRADE and inputs:
        return _("The cause is the new version, or a change to: %(answers)s.") % {"answers": labels}
    if inputs:
        return _("The likely cause is a change to: %(answers)s.") % {"answers": labels}
    if run.purpose == Purpose.UPGRADE:
        return _("None of your answers causes this. It comes with the new version.")
    return _("None of your answers causes this. An admin's setting or the resource itself has changed.")
