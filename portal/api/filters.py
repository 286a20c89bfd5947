"""The filters that lists of named things share."""

from typing import Any

from django.db.models import Q, QuerySet
from rest_framework.request import Request

from core.identifiers import as_typed
from portal.api.routing import listed

BY_NAME = ["filter[names]", "q"]


def by_name(request: Request, rows: QuerySet[Any]) -> QuerySet[Any]:
    # A name may itself hold a comma, so the whole text counts too.
    names = {*listed(request, "filter[names]"), *filter(None, request.query_params.getlist("filter[names]"))}
    named = Q(*(Q(name__iexact=as_typed(name)) for name in names), _connector=Q.OR)
    return rows.filter(named, name__icontains=as_typed(request.query_params.get("q", "")))
