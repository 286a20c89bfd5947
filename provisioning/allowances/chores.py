import logging
from collections.abc import Callable

from django.db.models import QuerySet

from provisioning.allowances import costs, countdowns
from provisioning.runs.outages import is_outage
from provisioning.workspaces.models import Workspace

logger = logging.getLogger(__name__)
_AT_ONCE = 50


def tend() -> bool:
    """For the scheduler, every few seconds. True if there is more to do."""
    done = _for_each(countdowns.due(), countdowns.attend), _for_each(costs.stale(), costs.refresh)
    return _AT_ONCE in done


def _for_each(workspaces: QuerySet[Workspace], work: Callable[[Workspace], None]) -> int:
    """A fault in one workspace holds up no other."""
    done = 0
    for pk in list(workspaces.values_list("pk", flat=True)):
        try:
            work(Workspace(pk=pk))
            done += 1
        except Exception as error:
            if is_outage(error):
                raise
            logger.exception("Workspace %s could not be tended. It will be tried again.", pk)
        if done == _AT_ONCE:
            break
    return done
