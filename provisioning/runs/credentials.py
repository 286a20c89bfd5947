"""The cloud credentials of a running phase. They are made when it starts, and are never passed on."""

from collections.abc import Collection, Mapping

from django.utils.translation import gettext as _

from core.errors import Refused
from engine.credential_files import CredentialFiles
from provisioning.identity.inputs import CREDENTIAL_INPUTS, is_credential_input
from provisioning.identity.issuing import Credentials, Wanted
from provisioning.identity.tokens import signer_for
from provisioning.runs.folders import RunFolder
from provisioning.runs.models import Run
from provisioning.runs.outages import persistently
from provisioning.runs.recorder import Recorder


def check_before_planning(run: Run, environment: Mapping[str, str], given: Collection[str]) -> None:
    """The apply's variables too, so that nobody approves a plan that cannot be applied."""
    filled = Wanted(environment, "plan").input_names
    if not run.plan_only:
        Wanted(environment, "apply")
    switches = {name: f"TFC_{target}_PROVIDER_AUTH" for target, name in CREDENTIAL_INPUTS.items()}
    for name, declared in run.configuration.schema.inputs.items():
        has_value = name in filled or name in given or f"TF_VAR_{name}" in environment
        if not is_credential_input(name) or not declared.required or has_value:
            continue
        if name in switches:
            message = _("The module needs %(input)s, but %(switch)s is not true. An admin can set it.")
            raise Refused(message % {"input": name, "switch": switches[name]})
        raise Refused(_("The module needs %(input)s, which Formwork does not provide.") % {"input": name})


def issue(run: Run, environment: Mapping[str, str], recorder: Recorder, folder: RunFolder) -> Credentials:
    """The recorder's masker learns every secret among them."""
    wanted = Wanted(environment, recorder.phase)
    if not wanted:
        return Credentials()

    def hide(secret: str) -> None:
        recorder.masker = recorder.masker.also([secret])

    subfolder = persistently(lambda: run.configuration.content().subfolder)
    signer = persistently(lambda: signer_for(run.workspace, run.pk, recorder.phase, recorder.deadline))
    # A cloud that refuses a token seldom says what it saw.
    recorder.see([f"Cloud identity: {signer.claims['sub']}"])
    return wanted.issue(signer, CredentialFiles(folder.tree, subfolder), folder.vault_sessions, hide)
