from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response


@api_view(["GET"])
def details(request: Request) -> Response:
    user = request.user
    attributes = {"username": user.email, "email": user.email, "is-service-account": False}
    return Response({"data": {"id": user.pk, "type": "users", "attributes": attributes}})
