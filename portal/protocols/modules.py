"""The module registry protocol, and the signed links that archives travel through."""

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from core.access import find
from core.errors import Refused
from core.roles import Action
from engine.limits import Limit
from portal.protocols.transfers import body_of, signed_view, uploader_and_target
from provisioning.nocode import publishing
from registry.models import ModuleVersion, PendingVersion


@signed_view("PUT")
def upload(request: Request, ticket: str) -> Response:
    actor, version_id = uploader_and_target(request, ticket)
    announced = PendingVersion.objects.filter(pk=version_id).first() or find(
        ModuleVersion, actor, Action.ADMINISTER, pk=version_id
    )
    with body_of(request, Limit.ARCHIVE_BYTES) as archive:
        version = publishing.receive(actor, announced, archive, request.query_params.get("subfolder", ""))
    warnings = []
    if version.module.awaits_offering:
        try:
            publishing.set_no_code(actor, version.module, True)
        except Refused as refusal:
            warnings.append(f"It is not in the catalog yet. {refusal}")
    return Response({"meta": {"warnings": warnings}})


routes = [
    path("signed/<ticket>/module-upload", upload, name="module_upload"),
]
