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


def record_everywhere(user: User, action: str, **detail: Any) -> None:
    """For a change to a person's own account, which concerns each of her organizations."""
    for organization in Organization.objects.filter(memberships__user=user):
        record(user, organization, action, user, **detail)
