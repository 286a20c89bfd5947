"""The filters that lists of named things share."""

from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.functions import Lower
from rest_framework.request import Request

from core.identifiers import as_typed
from portal.api.routing import listed

BY_NAME = ["filter[names]", "q"]


def by_name(request: Request, rows: QuerySet[Any]) -> QuerySet[Any]:
    # A name may itself hold a comma, so the whole text counts too.
    texts = [*listed(request, "filter[names]"), *request.query_params.getlist("filter[names]")]
    if names := [as_typed(text) for text in texts if text]:
        # SQLite lowers only ASCII letters.
        named = Q(name__in=names) | Q(lowered__in=[name.lower() for name in names])
        rows = rows.alias(lowered=Lower("name")).filter(named)
    return rows.filter(name__icontains=as_typed(request.query_params.get("q", "")))
