from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt

from portal.api import (
    account,
    allowances,
    approvals,
    audit,
    chains,
    configuration_versions,
    git,
    health,
    identity,
    locks,
    managed_resources,
    nocode,
    nocode_workspaces,
    notifications,
    organizations,
    outputs,
    phases,
    policies,
    projects,
    registry_modules,
    registry_providers,
    rollouts,
    run_lists,
    runs,
    sign_in,
    stacks,
    state_versions,
    support,
    tags,
    team_access,
    teams,
    tokens,
    variable_sets,
    variables,
    workspaces,
)
from portal.api.envelope import MEDIA_TYPE, error

urlpatterns = [
    *workspaces.routes,
    *locks.routes,
    *managed_resources.routes,
    *tags.routes,
    *configuration_versions.routes,
    *runs.routes,
    *run_lists.routes,
    *phases.routes,
    *state_versions.routes,
    *outputs.routes,
    *chains.routes,
    *account.routes,
    *registry_modules.routes,
    *registry_providers.routes,
    *organizations.routes,
    *projects.routes,
    *teams.routes,
    *team_access.routes,
    *tokens.routes,
    *nocode.routes,
    *nocode_workspaces.routes,
    *variables.routes,
    *variable_sets.routes,
    *approvals.routes,
    *policies.routes,
    *identity.routes,
    *support.routes,
    *notifications.routes,
    *audit.routes,
    *sign_in.routes,
    *allowances.routes,
    *health.routes,
    *rollouts.routes,
    *git.routes,
    *stacks.routes,
]


@login_not_required
@csrf_exempt
def unknown(request: HttpRequest) -> JsonResponse:
    errors = [error(404, "Formwork has no such route. /api/docs/ lists those that it has.")]
    return JsonResponse({"errors": errors}, status=404, content_type=MEDIA_TYPE)
