"""Addresses that authorise themselves for a while, because clients send no token to them."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core import signing
from django.http import HttpRequest
from django.urls import reverse

from core.errors import NotPermitted
from core.models import User


def absolute(request: HttpRequest, path: str) -> str:
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


def signed_path(route: str, claim: Any, *more: str) -> str:
    """The route starts with signed/<ticket>, which logs hide. Clients would drop a query."""
    return reverse(route, args=[signing.dumps(claim, salt=route), *more])


def claim_in(ticket: str, route: str, lifetime: timedelta) -> Any:
    try:
        return signing.loads(ticket, salt=route, max_age=lifetime)
    except signing.BadSignature:
        raise NotPermitted from None


def holder(user_id: str) -> User:
    """A link acts for the person who was given it, for as long as she may."""
    if (user := User.objects.filter(pk=user_id, is_active=True).first()) is None:
        raise NotPermitted
    return user
