"""The audit log as a download, for the page and for the API."""

from django.http import StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

from core.models import Organization, User
from core.services import audit_log


def download(actor: User, organization: Organization, filters: audit_log.Filters) -> StreamingHttpResponse:
    name = f"{organization.name}-audit-{timezone.now():%Y-%m-%d}.csv"
    return StreamingHttpResponse(
        audit_log.export(actor, organization, filters),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, name), "Cache-Control": "no-store"},
    )
