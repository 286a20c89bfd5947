"""Which value a run gets when several are set."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from core.models import Project
from engine.values import Values
from provisioning.variables.models import Category, Variable
from provisioning.workspaces.models import Workspace

_INPUT_PREFIX = "TF_VAR_"


@dataclass(frozen=True)
class Effective:
    variables: list[Variable]

    def of(self, category: Category) -> Values:
        return {variable.key: variable.value for variable in self.variables if variable.category == category}

    @property
    def secrets(self) -> list[Any]:
        return [variable.value for variable in self.variables if variable.sensitive]

    @property
    def set_by_admins(self) -> Values:
        """Inputs that the form does not ask for."""
        return {
            v.key: v.value for v in self.variables if v.category == Category.TERRAFORM and not v.is_answer
        }

    @property
    def set_in_environment(self) -> set[str]:
        """Inputs given as TF_VAR_name, unless a Terraform variable outranks them."""
        names = {
            key.removeprefix(_INPUT_PREFIX)
            for key in self.of(Category.ENVIRONMENT)
            if key.startswith(_INPUT_PREFIX)
        }
        return names - self.of(Category.TERRAFORM).keys()


def effective(
    project: Project,
    workspace: Workspace | None = None,
    *,
    answers: Values | None = None,
    secret_answers: Collection[str] = (),
) -> Effective:
    """Weakest first: organization, project, the form's answers, an admin's workspace variables.

    `answers` stands in for the answers stored on the workspace, for a run that wants different ones.
    """
    stored = workspace.variables.all() if workspace else Variable.objects.none()
    own = list(stored if answers is None else stored.filter(is_answer=False))
    if answers is not None:
        wanted = [
            Variable(
                category=Category.TERRAFORM,
                key=key,
                value=value,
                sensitive=key in secret_answers,
                is_answer=True,
            )
            for key, value in answers.items()
        ]
        own = wanted + own
    ranked = [*project.organization.variables.all(), *project.variables.all(), *own]
    return Effective(list({(variable.category, variable.key): variable for variable in ranked}.values()))
