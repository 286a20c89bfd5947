"""Reading what a check left behind."""

from core import audit
from core.access import require
from core.models import User
from core.roles import Action
from provisioning.health.models import Assessment, Evidence


def log_of(assessment: Assessment) -> str:
    """Secrets are masked, as in the log of any run."""
    log = Evidence.objects.filter(assessment=assessment).values_list("log", flat=True).first()
    return bytes(log or b"").decode(errors="replace")


def plan_document(actor: User, assessment: Assessment) -> bytes:
    """It holds all that state does, so it is for those who may download state. Empty if there was no plan."""
    require(actor, Action.ADMINISTER, assessment)
    document = Evidence.objects.filter(assessment=assessment).values_list("document", flat=True).first()
    if document:
        workspace = assessment.workspace
        audit.record(actor, workspace.organization, "workspace.download_assessment", workspace)
    return bytes(document or b"")
