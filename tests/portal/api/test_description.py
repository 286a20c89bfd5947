from django.urls import reverse
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema

from portal.api import documentation, urls


def operations_in(description):
    return [operation for path in description["paths"].values() for operation in path.values()]


def test_the_description_is_valid_and_has_every_route(client):
    documentation.description.cache_clear()
    description = client.get(reverse("api_description")).json()
    assert not GENERATOR_STATS
    validate_schema(description)
    declared = sum(
        len(route.callback.cls.operations) for route in urls.urlpatterns if hasattr(route.callback, "cls")
    )
    assert len({operation["operationId"] for operation in operations_in(description)}) == declared
    assert all(operation["security"] == [{"token": []}] for operation in operations_in(description))
