from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt

from portal.api import account, organizations, projects, registry_modules, teams
from portal.api.envelope import MEDIA_TYPE, error

urlpatterns = [
    *account.routes,
    *registry_modules.routes,
    *organizations.routes,
    *projects.routes,
    *teams.routes,
]


@login_not_required
@csrf_exempt
def unknown(request: HttpRequest) -> JsonResponse:
    errors = [error(404, "Formwork has no such route. /api/docs/ lists those that it has.")]
    return JsonResponse({"errors": errors}, status=404, content_type=MEDIA_TYPE)
