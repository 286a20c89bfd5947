from django.contrib.auth.decorators import login_not_required
from django.urls import include, path

from portal.api import account
from portal.protocols import health, metrics, state

urlpatterns = [
    path("healthz", health.healthz, name="healthz"),
    path("metrics", metrics.metrics, name="metrics"),
    path("state/<run_id>", state.state, name="state_backend"),
    # The API checks bearer tokens itself.
    path("api/v2/account/details", login_not_required(account.details), name="api_account"),
    path("", include("portal.web.urls")),
]

handler400 = "portal.web.views.errors.bad_request"
handler404 = "portal.web.views.errors.not_found"
handler500 = "portal.web.views.errors.server_error"
