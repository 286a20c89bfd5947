"""Which sets apply to a project or a workspace, and in which order."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from django.db.models import Q, QuerySet

from core.models import Project
from core.subqueries import compiled_once
from provisioning.variables.models import VariableSet
from provisioning.workspaces.models import Workspace


class Reach(StrEnum):
    GLOBAL = auto()
    PROJECT = auto()
    WORKSPACE = auto()


# Whether a project owns the set, and how it applies. Priority sets win in this order, others in the reverse.
_WIDEST_FIRST = [
    (False, Reach.GLOBAL),
    (False, Reach.PROJECT),
    (False, Reach.WORKSPACE),
    (True, Reach.PROJECT),
    (True, Reach.WORKSPACE),
]


@dataclass(frozen=True)
class Applied:
    variable_set: VariableSet
    reach: Reach

    @property
    def rank(self) -> tuple[bool, int, str]:
        """The lowest wins. Names compare by code point, which no database's collation promises."""
        own = self.variable_set
        place = _WIDEST_FIRST.index((own.project_id is not None, self.reach))
        return not own.is_priority, place if own.is_priority else -place, own.name


def sets_for(project: Project, workspace: Workspace | None = None) -> list[Applied]:
    """Strongest first, in one query. A set that applies in two ways counts in the stronger."""
    wide = Q(pk__in=_of_project(project.organization_id, project.pk))
    if workspace is None:
        ways = [_widely(own) for own in VariableSet.objects.filter(wide).order_by()]
    else:
        narrow = Q(pk__in=_of_workspace(project.pk, workspace.pk))
        found = VariableSet.objects.filter(wide | narrow).annotate(is_wide=wide, is_narrow=narrow).order_by()
        ways = [_widely(own) for own in found if own.is_wide]
        ways += [Applied(own, Reach.WORKSPACE) for own in found if own.is_narrow]
    strongest: dict[str, Applied] = {}
    for way in sorted(ways, key=lambda way: way.rank):
        strongest.setdefault(way.variable_set.pk, way)
    return list(strongest.values())


def _widely(variable_set: VariableSet) -> Applied:
    return Applied(variable_set, Reach.GLOBAL if variable_set.is_global else Reach.PROJECT)


@compiled_once
def _of_project(organization_id: str, project_id: str) -> QuerySet[Any]:
    attached = VariableSet.projects.through.objects.filter(project=project_id).values("variableset")
    return VariableSet.objects.filter(Q(organization=organization_id, is_global=True) | Q(pk__in=attached))


@compiled_once
def _of_workspace(project_id: str, workspace_id: str) -> QuerySet[Any]:
    return VariableSet.objects.filter(Q(project=None) | Q(project=project_id), workspaces=workspace_id)
