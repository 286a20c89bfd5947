"""Requests to identity providers. Any organization's admin chooses the address, so it is not trusted."""

import socket
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import requests
from django.conf import settings
from django.utils.translation import gettext as _
from requests.adapters import HTTPAdapter
from requests_hardened.ip_filter import InvalidIPAddress, get_ip_address

from core.errors import Refused
from engine.limits import MEGABYTE

TIMEOUT_SECONDS = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def require_https(address: str) -> None:
    try:
        parts = urlsplit(address)
        is_private = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
        is_good = is_private and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        is_good = False
    if not is_good:
        message = _("“%(address)s” is not an address like https://login.example.com.")
        raise Refused(message % {"address": address})


def allowed_address(host: str, port: int) -> str:
    found = ip_address(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][4][0])
    if not any(found in network for network in settings.ALLOWED_NETWORKS):
        try:
            get_ip_address(str(found), port, allow_loopback=False)
        except InvalidIPAddress:
            message = _(
                "%(host)s is an internal address. Whoever runs Formwork can allow it in "
                "FORMWORK_ALLOWED_NETWORKS."
            )
            raise Refused(message % {"host": host}) from None
    return str(found)


class _PinningAdapter(HTTPAdapter):
    """Connects to the very address that was checked, so that a second look-up cannot give another."""

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        require_https(request.url)
        target, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        host, is_https = target["host"], target["scheme"] == "https"
        request.headers["Host"] = urlsplit(request.url).netloc
        names = {"assert_hostname": host, "server_hostname": host} if is_https else {}
        address = allowed_address(host, target["port"] or (443 if is_https else 80))
        return {**target, "host": address}, {**pool, **names}


class GuardedSession(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        # Otherwise the operator's .netrc would be sent along.
        self.auth = lambda request: request
        for scheme in ("http://", "https://"):
            self.mount(scheme, _PinningAdapter())

    def get_redirect_target(self, response: requests.Response) -> None:
        """A redirect could carry the client secret elsewhere."""

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        with super().send(request, **options | {"timeout": TIMEOUT_SECONDS, "stream": True}) as response:
            content = b""
            for chunk in response.iter_content(64 * 1024):
                if len(content := content + chunk) > MEGABYTE:
                    raise Refused(_("The identity provider’s reply is too large."))
        response._content = content
        return response
