from django.db.models import Q
from django.http import HttpResponse

from core.access import can, find
from core.identifiers import as_typed
from core.models import Project
from core.roles import Action
from portal.web.outputs import arranged
from portal.web.pages import Request, organization_named, page, paged
from provisioning.nocode.models import Offering
from registry.models import content_of


def catalog(request: Request, org: str) -> HttpResponse:
    organization = organization_named(request, org)
    visible = Offering.objects.permitted(request.user, Action.VIEW).filter(module__organization=organization)
    found = visible.filter(category=category) if (category := request.GET.get("category")) else visible
    for word in as_typed(request.GET.get("q", "")).split()[:20]:
        places = ("title", "summary", "category", "module__name", "module__provider")
        found = found.filter(Q(*((f"{place}__icontains", word) for place in places), _connector=Q.OR))
    return page(
        request,
        "catalog/list.html",
        organization,
        offerings=paged(request, found.only("title", "summary", "icon", "category")),
        categories=visible.exclude(category="")
        .order_by("category")
        .values_list("category", flat=True)
        .distinct(),
        is_admin=can(request.user, Action.ADMINISTER, organization),
        has_role=Project.objects.permitted(request.user, Action.VIEW)
        .filter(organization=organization)
        .exists,
    )


def item(request: Request, pk: str) -> HttpResponse:
    offering = find(Offering, request.user, Action.VIEW, pk=pk)
    described = {output.name: output.description for output in offering.version.schema.outputs}
    return page(
        request,
        "catalog/item.html",
        offering.organization,
        offering=offering,
        readme=content_of(offering.version).readme,
        results=[
            (label, described[name]) for name, label in arranged(list(described), offering.outputs).items()
        ],
        can_order=can(request.user, Action.ORDER, offering),
        is_admin=can(request.user, Action.ADMINISTER, offering),
    )
