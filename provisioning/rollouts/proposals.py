"""The answers that a workspace would have on the rollout's version."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.utils.crypto import salted_hmac

from engine import values
from engine.values import Values
from provisioning.nocode import offerings, standing
from provisioning.nocode.form_settings import Settings
from provisioning.nocode.questions import Questionnaire
from provisioning.rollouts.models import Rollout
from provisioning.runs.models import SUCCEEDED, Run
from provisioning.workspaces.models import Workspace


@dataclass(frozen=True)
class Rule:
    """How one input gets its value. The steps go in this order."""

    # An input of the old version whose value it takes, where it has no answer.
    copy_of: str = ""
    # Pairs of an old value and its replacement. They also act on the items of a list.
    replacements: list[list[Any]] = field(default_factory=list)
    # For whoever still has no answer. None means nothing.
    fill: Any = None
    by_workspace: dict[str, Any] = field(default_factory=dict)

    def replaced(self, value: Any) -> Any:
        for old, new in self.replacements:
            if values.same(value, old):
                return new
        return list(map(self.replaced, value)) if isinstance(value, list) else value


@dataclass(frozen=True)
class Proposal:
    questionnaire: Questionnaire
    given: Values
    # Before the replacements and fills.
    carried_over: Values

    @cached_property
    def answers(self) -> Values:
        return self.questionnaire.settle(self.given)

    @property
    def seal(self) -> str:
        """While it is the same, so is the engine's verdict."""
        return seal_of([self.questionnaire.fingerprint, self.questionnaire.engine, self.given, self.answers])


def seal_of(content: Any) -> str:
    # Keyed, because the content may hold a guessable secret.
    return salted_hmac(
        "rollout", values.dumps(content).encode(errors="replace"), algorithm="sha256"
    ).hexdigest()


class Proposer:
    """Loads what all members of a rollout share, once and when it is first needed."""

    def __init__(self, rollout: Rollout) -> None:
        self.rollout = rollout

    @cached_property
    def settings(self) -> Settings:
        return offerings.variables_with(self.rollout.offering, self.rollout.version)

    @cached_property
    def rules(self) -> dict[str, Rule]:
        return {mapping.name: Rule(**mapping.rule) for mapping in self.rollout.mappings.all()}

    def questionnaire(self, basis: Run | None = None) -> Questionnaire:
        project = basis.workspace.project if basis else None
        return Questionnaire(
            self.rollout.version, self.settings, project, basis, self.rollout.offering.engine
        )

    def propose(self, workspace: Workspace) -> Proposal:
        basis = standing.applied_run(workspace) or standing.basis_run(workspace)
        basis.workspace = workspace
        questionnaire = self.questionnaire(basis)
        earlier = self._when_last_on_the_version(workspace, questionnaire)
        copies = self._copies(basis, questionnaire)
        held = (earlier.lasting_answers if earlier else {}).items()
        carried = {name: value for name, value in held if name not in questionnaire.known_inputs}
        questionnaire.also_secret |= set(earlier.secret_answers if earlier else ()) & carried.keys()
        carried = carried | copies | questionnaire.held
        given = dict(carried)
        for name, rule in self.rules.items():
            if workspace.pk in rule.by_workspace:
                given[name] = rule.by_workspace[workspace.pk]
            elif name in given:
                given[name] = rule.replaced(given[name])
            elif rule.fill is not None:
                given[name] = rule.fill
        asked = {name: value for name, value in given.items() if name in questionnaire.questions}
        return Proposal(questionnaire, asked, carried)

    def _when_last_on_the_version(self, workspace: Workspace, questionnaire: Questionnaire) -> Run | None:
        """Going back, an input that the later version had dropped gets its old answer again."""
        if self.rollout.version.schema.inputs.keys() <= questionnaire.known_inputs.keys():
            return None
        runs = standing.building_runs(workspace).filter(status__in=SUCCEEDED)
        return runs.filter(configuration__module_version=self.rollout.version).first()

    def _copies(self, basis: Run, questionnaire: Questionnaire) -> Values:
        copies = {}
        for name, rule in self.rules.items():
            source = questionnaire.known_inputs.get(rule.copy_of)
            if source and (value := basis.lasting_answers.get(source.name, source.default)) is not None:
                copies[name] = value
                if source.sensitive or source.name in basis.secret_answers:
                    questionnaire.also_secret.add(name)
        return copies
