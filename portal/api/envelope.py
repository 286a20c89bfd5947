"""HCP Terraform's conventions: the JSON:API media type and the shape of errors."""

from typing import Any

from rest_framework import views
from rest_framework.renderers import JSONRenderer
from rest_framework.response import Response


class JsonApiRenderer(JSONRenderer):
    media_type = "application/vnd.api+json"


def as_errors(error: Exception, context: dict[str, Any]) -> Response | None:
    response = views.exception_handler(error, context)
    if response is not None:
        # Clients discard the message unless the status is a string.
        described = {"status": str(response.status_code), "title": response.status_text.lower()}
        response.data = {"errors": [described | {"detail": str(error)}]}
    return response
