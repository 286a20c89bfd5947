from rest_framework import serializers
from rest_framework.request import Request

from core.models import User
from portal.api.resources import Constant, Resource
from portal.api.routing import operation, route


class UserResource(Resource):
    type_name = "users"
    username = serializers.CharField(source="email")
    email = serializers.CharField()
    is_service_account = Constant(False)


@operation("Say whose token this is", returns=UserResource)
def details(request: Request) -> User:
    return request.user


routes = [route("account/details", "api_account", get=details)]
