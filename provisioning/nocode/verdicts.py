"""The engine's verdict on values for a published version."""

from collections.abc import Collection
from pathlib import Path

from django.utils.translation import gettext as _

from core.errors import Refused
from engine.errors import EngineError
from engine.modules import archives
from engine.modules.checking import MISSING, check_values
from engine.modules.schema import Schema
from engine.programs import READER, Program
from engine.values import Values
from registry.models import ModuleVersion, content_of


class AnswersRefused(Refused):
    def __init__(self, faults: dict[str, str]) -> None:
        super().__init__("\n".join(f"{name}: {message}" for name, message in faults.items()))
        self.faults = faults


def faults_in(
    version: ModuleVersion,
    given: Values,
    *,
    unreadable: Collection[str] = (),
    schema: Schema | None = None,
    program: Program = READER,
) -> dict[str, str]:
    def lay_out_files(folder: Path) -> Path:
        content = content_of(version)
        archives.extract(bytes(content.archive), folder)
        return folder / content.subfolder

    try:
        faults = check_values(
            schema or version.schema,
            given,
            unreadable=unreadable,
            lay_out_files=lay_out_files,
            program=program,
        )
    except EngineError as error:
        raise Refused(str(error)) from error
    return {
        fault.variable: _("This question needs an answer.") if fault.message == MISSING else fault.message
        for fault in faults
    }
