"""Requests to identity providers. Any organization's admin chooses the address, so it is not trusted."""

import ssl
from typing import Any
from urllib.parse import urlsplit

import requests
from django.utils.translation import gettext as _
from requests.adapters import HTTPAdapter

from core import outbound
from core.errors import Refused
from engine.limits import MEGABYTE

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


def _allowed_address(host: str) -> str:
    try:
        return str(outbound.allowed_addresses(host)[0])
    except outbound.InternalAddress:
        message = _(
            "%(host)s is an internal address. Whoever runs Formwork can allow it in "
            "FORMWORK_ALLOWED_NETWORKS."
        )
        raise Refused(message % {"host": host}) from None


class _PinningAdapter(HTTPAdapter):
    """Connects to the very address that was checked, so that a second look-up cannot give another."""

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        require_https(request.url)
        target, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        request.headers["Host"] = urlsplit(request.url).netloc
        address = _allowed_address(target["host"])
        if target["scheme"] == "https":
            # requests alone would not trust a company's own authority in the system's store.
            pool = {**pool, "server_hostname": target["host"], "ssl_context": ssl.create_default_context()}
        return {**target, "host": address}, pool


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
        options |= {"timeout": outbound.SECONDS, "stream": True}
        if urlsplit(request.url or "").scheme == "http":
            # It is for loopback only, and a proxy would read the client secret.
            options["proxies"] = {}
        with super().send(request, **options) as response:
            content = b""
            for chunk in response.iter_content(64 * 1024):
                if len(content := content + chunk) > MEGABYTE:
                    raise Refused(_("The identity provider’s reply is too large."))
        response._content = content
        return response
