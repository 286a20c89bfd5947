from django.urls import include, path, re_path

from portal.api import documentation, registry_keys
from portal.api.urls import unknown
from portal.protocols import (
    discovery,
    git_hooks,
    health,
    login,
    metrics,
    modules,
    oidc,
    providers,
    run_logs,
    shared_outputs,
    state,
    uploads,
)

urlpatterns = [
    *discovery.routes,
    *git_hooks.routes,
    *health.routes,
    *login.routes,
    *metrics.routes,
    *modules.routes,
    *oidc.routes,
    *providers.routes,
    *run_logs.routes,
    *shared_outputs.routes,
    *state.routes,
    *uploads.routes,
    *registry_keys.routes,
    *documentation.routes,
    path("api/v2/", include("portal.api.urls")),
    re_path("^api/v2/", unknown, name="api_unknown"),
    path("", include("portal.web.urls")),
]

handler400 = "portal.web.views.errors.bad_request"
handler404 = "portal.web.views.errors.not_found"
handler500 = "portal.web.views.errors.server_error"
