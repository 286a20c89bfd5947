"""Addresses that authorise themselves for a while, because clients send no token to them."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core import signing
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from core.authentication.standing import people_falling_short
from core.errors import NotPermitted
from core.models import ApiToken, User


def absolute(request: HttpRequest, path: str) -> str:
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


def signed_path(route: str, claim: Any, *more: str, token: ApiToken | None = None) -> str:
    """The route starts with signed/<ticket>, which logs hide. Clients would drop a query.

    Given the token that asked for it, the link ends with that token, and when its person is removed.
    """
    if token:
        claim = {"claim": claim, "token": token.pk, "epoch": token.user.session_epoch}
    return reverse(route, args=[signing.dumps(claim, salt=route), *more])


def claim_in(ticket: str, route: str, lifetime: timedelta) -> Any:
    try:
        claim = signing.loads(ticket, salt=route, max_age=lifetime)
    except signing.BadSignature:
        raise NotPermitted from None
    if not (isinstance(claim, dict) and "epoch" in claim):
        return claim
    if holder(claim["token"]).session_epoch != claim["epoch"]:
        raise NotPermitted
    return claim["claim"]


def holder(token_id: str) -> User:
    """A link acts as the token that was given it, for as long as that may."""
    users = User.objects.filter(is_active=True, tokens=token_id, tokens__expires_at__gt=timezone.now())
    if (user := users.exclude(pk__in=people_falling_short()).first()) is None:
        raise NotPermitted
    return user
