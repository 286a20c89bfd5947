"""The private registry's API, protocols and signed links."""

from django.core import signing

from registry import modules
from tests.support.access import ADMINS, MEMBERS, NOBODY, PROJECT_ADMINS, Call
from tests.support.api import document

ROUTES = {
    # Others get an empty list.
    "GET api_modules": Call(MEMBERS, "organization"),
    "POST api_modules": Call(ADMINS, "organization", document(name="new", provider="aws")),
    "DELETE api_module_name": Call(ADMINS, "name"),
    "GET api_module": Call(PROJECT_ADMINS, "module"),
    "PATCH api_module": Call(ADMINS, "module", document(no_code=True)),
    "DELETE api_module": Call(ADMINS, "module"),
    "GET api_module_versions": Call(PROJECT_ADMINS, "module"),
    "POST api_module_versions": Call(ADMINS, "module", document(version="3.0.0")),
    "GET api_module_version": Call(PROJECT_ADMINS, "module", query="module_version=1.0.0"),
    "DELETE api_module_version_number": Call(ADMINS, "version"),
    "GET api_module_by_id": Call(PROJECT_ADMINS, "module_id"),
    "GET api_module_versions_by_id": Call(PROJECT_ADMINS, "module_id"),
    "POST api_old_module_name": Call(ADMINS, "short_name"),
    "POST api_old_module": Call(ADMINS, "short_module"),
    "POST api_old_module_version": Call(ADMINS, "short_version"),
    "POST api_old_module_versions": Call(ADMINS, "short_module", document(version="3.0.0")),
    # A signed link acts for the person it was made for, whoever sends it. This one names a mere reader.
    "PUT module_upload": Call(NOBODY, "upload", b"archive"),
}


def ticket(route, claim):
    return [signing.dumps(claim, salt=route)]


def targets_in(cast):
    module = cast.publish().module
    pending = modules.announce_version(cast.owner, module, "2.0.0")
    address = ["acme", "service", "generic", "1.0.0"]
    return {
        "organization": ["acme"],
        "module_id": module,
        "name": ["acme", *address[:2]],
        "module": ["acme", *address[:3]],
        "version": ["acme", *address],
        "short_name": address[:2],
        "short_module": address[:3],
        "short_version": address,
        "upload": ticket("module_upload", [cast.project_admin.pk, pending.pk]),
    }
