"""Limits on guessing passwords. The counts are in the database, so they hold across machines."""

import math
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings
from django.core import signing
from django.db import transaction
from django.db.models import F
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import ngettext

from core.errors import Refused
from core.models import SignInCounter, User

WINDOW = timedelta(minutes=15)
BROWSER_MEMORY = timedelta(days=365)
# Multiples of the limit for one account from one address.
_FOR_ONE_ACCOUNT, _FROM_ONE_ADDRESS = 3, 10


@contextmanager
def attempt(email: str, address: str, mark: str) -> Iterator[None]:
    """Counted before the password is checked, so that parallel guesses count, and given back on success."""
    limits = _limits(_account(email), address, mark)
    SignInCounter.objects.filter(expires_at__lte=timezone.now()).delete()
    with transaction.atomic():
        for key, limit in limits.items():
            _count(key, limit)
    yield
    for key in limits:
        SignInCounter.objects.filter(key=key, attempts__gt=0).update(attempts=F("attempts") - 1)


def browser_mark(email: str) -> str:
    """Proof that a browser has signed in to this account."""
    return _signer(_account(email)).sign(secrets.token_hex(8))


def _account(email: str) -> str:
    """With the password's hash, so that a new password ends the account's waits and forgets its browsers."""
    email = User.normalize_username(email)
    return f"{email} {User.objects.filter(email=email).values_list('password', flat=True).first()}"


def _limits(account: str, address: str, mark: str) -> dict[str, int]:
    attempts = settings.SIGN_IN_ATTEMPTS
    try:
        browser = _signer(account).unsign(mark, max_age=BROWSER_MEMORY)
    except signing.BadSignature:
        return {
            _key(f"pair {address} {account}"): attempts,
            _key(f"address {address}"): attempts * _FROM_ONE_ADDRESS,
            _key(f"account {account}"): attempts * _FOR_ONE_ACCOUNT,
        }
    # A known browser has a count of its own, so that nobody else can lock its owner out.
    return {_key(f"browser {browser}"): attempts}


def _count(key: str, limit: int) -> None:
    now = timezone.now()
    counters = SignInCounter.objects.select_for_update()
    counter = counters.get_or_create(key=key, defaults={"expires_at": now + WINDOW})[0]
    if counter.attempts >= limit:
        minutes = max(1, math.ceil((counter.expires_at - now) / timedelta(minutes=1)))
        message = ngettext(
            "There have been too many wrong passwords. Try again in %(minutes)d minute.",
            "There have been too many wrong passwords. Try again in %(minutes)d minutes.",
            minutes,
        )
        raise Refused(message % {"minutes": minutes})
    counters.filter(key=key).update(attempts=F("attempts") + 1)


def _signer(account: str) -> signing.TimestampSigner:
    return signing.TimestampSigner(salt=f"known browser {account}")


def _key(subject: str) -> str:
    return salted_hmac("sign-in counter", subject, algorithm="sha256").hexdigest()
