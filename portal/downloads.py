"""CSV files as downloads, for the pages and for the API."""

from collections.abc import Iterator

from django.http import StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

from core.models import Organization, User
from core.services import audit_log
from provisioning.rollouts import progress
from provisioning.rollouts.models import Rollout


def audit_events(
    actor: User, organization: Organization, filters: audit_log.Filters
) -> StreamingHttpResponse:
    return _csv(f"{organization.name}-audit", audit_log.export(actor, organization, filters))


def rollout_report(rollout: Rollout) -> StreamingHttpResponse:
    return _csv(f"{rollout.offering.module.name}-{rollout.version.version}-rollout", progress.report(rollout))


def _csv(stem: str, lines: Iterator[str]) -> StreamingHttpResponse:
    name = f"{stem}-{timezone.now():%Y-%m-%d}.csv"
    return StreamingHttpResponse(
        lines,
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, name), "Cache-Control": "no-store"},
    )
