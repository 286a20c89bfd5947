from django.urls import include, path, re_path

from portal.api import documentation, registry_keys
from portal.api.urls import unknown
from portal.protocols import (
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
from portal.protocols.discovery import discovery

urlpatterns = [
    path(".well-known/terraform.json", discovery, name="discovery"),
    path("oauth/authorize", login.consent, name="login_consent"),
    path("oauth/token", login.token, name="login_token"),
    path("healthz", health.healthz, name="healthz"),
    path("metrics", metrics.metrics, name="metrics"),
    path("hooks/git/<pk>", git_hooks.hook, name="git_hook"),
    path("state/<run_id>", state.state, name="state_backend"),
    *shared_outputs.routes,
    *oidc.routes,
    *modules.routes,
    *providers.routes,
    *registry_keys.routes,
    *documentation.routes,
    *run_logs.routes,
    *uploads.routes,
    path("api/v2/", include("portal.api.urls")),
    re_path("^api/v2/", unknown, name="api_unknown"),
    path("", include("portal.web.urls")),
]

handler400 = "portal.web.views.errors.bad_request"
handler404 = "portal.web.views.errors.not_found"
handler500 = "portal.web.views.errors.server_error"
