"""A stack's versions from its branch."""

import io

from django.db import transaction

from core.errors import Refused
from provisioning.stacks import services
from provisioning.stacks.models import Stack
from provisioning.vcs.looks import Look, may_pass
from provisioning.vcs.models import StackSource


def follow_branch(look: Look, source: StackSource) -> None:
    """Files with faults leave the stack as it was."""
    branch, stack = look.branch_named(source.branch), source.stack
    if look.refs.branches[branch] == source.sha:
        return
    commit = look.clone.branch(branch)
    if look.digest(commit.sha, _watched(source, stack)) == source.files:
        source.note(sha=commit.sha, error="")
        return
    try:
        files = services.read_files(
            look.actor, stack.project, io.BytesIO(look.clone.archive(commit.sha)), source.folder
        )
    except Refused as refusal:
        source.note(error=str(refusal), sha="" if may_pass(refusal) else commit.sha)
        return
    digest = look.digest(
        commit.sha, [source.folder, *(module.folder for module in files.package.modules.values())]
    )
    with transaction.atomic():
        if source.is_current():
            facts = look.facts_of(commit, branch) | {"folder": source.folder}
            services.add_version(look.actor, stack, files, facts)
            source.note(sha=commit.sha, files=digest, error="")


def _watched(source: StackSource, stack: Stack) -> list[str]:
    """Its modules may lie outside its folder."""
    return [
        source.folder,
        *(module.folder for module in (stack.version.package.modules.values() if stack.version else ())),
    ]
