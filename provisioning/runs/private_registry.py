"""How a run gets its organization's private modules and providers, and reads outputs, with no set-up."""

import re
from urllib.parse import urlsplit

from django.conf import settings

from engine.process import PrivateRegistry
from provisioning.runs.models import Run
from provisioning.runs.queue import Claim, run_with_token

# In HCP Terraform too, it means whichever installation carries out the run.
GENERIC_HOST = "localterraform.com"
SHARED_OUTPUTS_PATH = "state/shared/"
# The engines refuse other names, such as wildcards, IPv6 addresses and punycode.
_LABEL = re.compile(r"(?!..--)[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


def registry_for(claim: Claim) -> PrivateRegistry:
    services = {
        f"{kind}.v1": f"{settings.INTERNAL_URL}/api/registry/v1/{kind}/" for kind in ("modules", "providers")
    }
    # The `remote` backend looks for one or the other.
    services |= dict.fromkeys(["tfe.v2.1", "state.v2"], f"{settings.INTERNAL_URL}/{SHARED_OUTPUTS_PATH}")
    return PrivateRegistry(own_hosts(), services, f"{claim.run.pk}:{claim.token}")


def run_with_registry_token(token: str) -> Run | None:
    run_id, _colon, secret = token.partition(":")
    return run_with_token(run_id, secret) if secret else None


def own_hosts() -> list[str]:
    """Each of the portal's names, on the port that people use and on the one that it is served on."""
    addresses = [urlsplit(url) for url in (settings.PUBLIC_URL, settings.INTERNAL_URL)]
    names = {name.lower() for name in (*settings.ALLOWED_HOSTS, *(url.hostname for url in addresses)) if name}
    ports = {"" if url.port in (None, 443) else f":{url.port}" for url in addresses}
    usable = [name for name in names if all(map(_LABEL.fullmatch, name.split(".")))]
    return sorted({GENERIC_HOST, *(name + port for name in usable for port in ports)})
