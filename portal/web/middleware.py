from collections.abc import Callable
from urllib.parse import urlsplit, urlunsplit

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect

from core.errors import Refused


class PageMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            # PostgreSQL cannot even compare such text.
            raise BadRequest
        response, is_htmx = self.get_response(request), "HX-Request" in request.headers
        asks_to_sign_in = response.get("Location", "").startswith(f"{reverse('login')}?")
        if asks_to_sign_in and (is_htmx or request.method == "POST") and (origin := _origin(request)):
            # After signing in, come back to the page rather than to its button or fragment.
            response = redirect_to_login(origin)
        if response.status_code == 302 and is_htmx:
            # Otherwise the whole next page would be swapped into a fragment's place.
            response = HttpResponseClientRedirect(response["Location"])
        if isinstance(response, HttpResponseNotAllowed) and request.method == "GET":
            response.content = render_to_string("errors/not_a_page.html", request=request)
        response.headers.setdefault("Cache-Control", "private, no-cache")
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        """A refusal that no form has caught is shown on the page that the button was on."""
        if not isinstance(error, Refused):
            return None
        if request.method == "POST" and (origin := _origin(request)):
            messages.error(request, str(error))
            return redirect(origin)
        return render(request, "errors/refused.html", {"reason": str(error)}, status=409)


def _origin(request: HttpRequest) -> str:
    """The path of the portal's page that sent the request, if one did."""
    address = request.headers.get("Referer", "")
    if not url_has_allowed_host_and_scheme(address, {request.get_host()}):
        return ""
    return urlunsplit(("", "", "/" + urlsplit(address).path.lstrip("/\\"), urlsplit(address).query, ""))
