"""Reading settings as operators type them. An empty value is an absent one; a wrong one names itself."""

import ipaddress
import os
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured


def words(name: str) -> list[str]:
    return _text(name).replace(",", " ").split()


def number(name: str, default: int, *, least: int = 1) -> int:
    text = _text(name) or str(default)
    if not text.isdecimal() or int(text) < least:
        raise ImproperlyConfigured(f"{name} must be a whole number, {least} or more, not “{text}”.")
    return int(text)


def choice(name: str, choices: list[str]) -> str:
    """The first choice is the default."""
    text = _text(name).lower() or choices[0]
    if text not in choices:
        raise ImproperlyConfigured(f"{name} must be one of {', '.join(choices)}, not “{text}”.")
    return text


def networks(name: str, default: list[str]) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    try:
        return [ipaddress.ip_network(word, strict=False) for word in words(name) or default]
    except ValueError as error:
        raise ImproperlyConfigured(f"{name} must list addresses or ranges like 10.0.0.0/8: {error}") from None


def origin(name: str) -> str:
    text = _text(name).rstrip("/").lower()
    parts = urlsplit(text)
    if text and not (parts.hostname and text in (f"http://{parts.netloc}", f"https://{parts.netloc}")):
        raise ImproperlyConfigured(f"{name} must look like https://formwork.example.com, with no path.")
    return text


def file(name: str) -> str:
    return _text(name) and os.path.abspath(os.path.expanduser(_text(name)))


def _text(name: str) -> str:
    return os.environ.get(name, "").strip()
