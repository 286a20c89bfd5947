"""What a person's organizations ask of her. An account is one, so the strictest of them decides."""

from dataclasses import dataclass
from typing import Any

from allauth.mfa.models import Authenticator
from django.db.models import Exists, OuterRef, Q, QuerySet

from core.authentication.models import Identity
from core.models import Membership, Organization, User
from core.subqueries import compiled_once


@dataclass(frozen=True)
class Standing:
    # The id of her authenticator app.
    factor: int | None
    needs_factor: bool
    # By organization id: its provider's issuer, if it has one.
    issuers: dict[str, str | None]
    # The ids of the organizations that require single sign-on.
    needs_sso: list[str]


def authenticator_apps() -> QuerySet[Authenticator]:
    return Authenticator.objects.filter(type=Authenticator.Type.TOTP)


def standing_of(user: User) -> Standing:
    """One query, because every page asks."""
    columns = ("id", "two_factor_rule", "identity_provider__issuer", "identity_provider__is_required")
    query = User.objects.filter(pk=user.pk).values_list(
        *(f"memberships__organization__{column}" for column in columns),
        authenticator_apps().filter(user=user.pk).values("pk"),
    )
    rows = list(query)
    return Standing(
        factor=rows[0][-1],
        needs_factor=any(row[1] for row in rows),
        issuers={row[0]: row[2] for row in rows if row[0]},
        needs_sso=sorted(row[0] for row in rows if row[3]),
    )


def has_rights_elsewhere(user: User, organization: Organization) -> bool:
    """If so, neither this organization's provider nor its admins can open the account."""
    return user.is_site_admin or user.memberships.exclude(organization=organization).exists()


@compiled_once
def people_falling_short() -> QuerySet[Any]:
    """Those who lack a required second factor, or have never been through a required provider."""
    has_factor = Exists(authenticator_apps().filter(user=OuterRef("user")))
    is_known = Exists(
        Identity.objects.filter(user=OuterRef("user"), provider__organization=OuterRef("organization"))
    )
    short = Membership.objects.filter(
        Q(~has_factor, organization__two_factor_rule__isnull=False)
        | Q(~is_known, organization__identity_provider__is_required=True)
    )
    return User.objects.filter(pk__in=short.values("user"))
