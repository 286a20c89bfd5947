from typing import Any

from core.models import AuditEvent, Organization, Record, User


def record(
    actor: User | None, organization: Organization, action: str, target: Record, **detail: Any
) -> None:
    """Call inside the transaction that makes the change. No actor means the portal itself."""
    AuditEvent.objects.create(
        organization=organization,
        actor=actor,
        action=action,
        target_id=target.pk,
        target_name=str(target),
        detail=detail,
    )
