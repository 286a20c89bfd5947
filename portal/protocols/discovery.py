"""Where OpenTofu, Terraform and their SDKs learn what this host offers."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.http import require_safe

from portal.protocols import login

SERVICES = {
    "modules.v1": "/api/registry/v1/modules/",
    "providers.v1": "/api/registry/v1/providers/",
    # The cloud block, the remote backend and the tfe provider each look for a name of their own.
    **dict.fromkeys(["tfe.v2", "tfe.v2.1", "tfe.v2.2", "state.v2"], "/api/v2/"),
}


@login_not_required
@require_safe
def discovery(request: HttpRequest) -> JsonResponse:
    return JsonResponse({**SERVICES, "login.v1": login.description()})


routes = [path(".well-known/terraform.json", discovery, name="discovery")]
