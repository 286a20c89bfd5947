from django.urls import include, path, re_path

from portal.api.urls import unknown
from portal.protocols import health, metrics, modules, state
from portal.protocols.discovery import discovery

urlpatterns = [
    path(".well-known/terraform.json", discovery, name="discovery"),
    path("healthz", health.healthz, name="healthz"),
    path("metrics", metrics.metrics, name="metrics"),
    path("state/<run_id>", state.state, name="state_backend"),
    *modules.routes,
    path("api/v2/", include("portal.api.urls")),
    re_path("^api/v2/", unknown, name="api_unknown"),
    path("", include("portal.web.urls")),
]

handler400 = "portal.web.views.errors.bad_request"
handler404 = "portal.web.views.errors.not_found"
handler500 = "portal.web.views.errors.server_error"
