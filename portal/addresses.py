"""The portal's own address, as the operator has set it or else as the request has it."""

from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse


def absolute(request: HttpRequest, path: str) -> str:
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


def public_address(request: HttpRequest, route: str, *arguments: str) -> str:
    return absolute(request, reverse(route, args=arguments))


def public_host(request: HttpRequest) -> str:
    return urlsplit(absolute(request, "/")).netloc
