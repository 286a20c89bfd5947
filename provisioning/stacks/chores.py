import logging
from contextlib import suppress

from provisioning.runs.outages import is_outage
from provisioning.stacks import orders, rounds
from provisioning.stacks.models import Deployment, Stage

logger = logging.getLogger(__name__)


def tend() -> bool:
    """For the scheduler. Whether any deployment has work under way. A fault in one holds up no other."""
    orders.take_up_requests()
    is_busy = False
    for deployment in Deployment.objects.filter(stage=Stage.WORKING).select_related("stack", "version"):
        try:
            with suppress(rounds.Overtaken):
                is_busy |= rounds.advance(deployment)
        except Exception as error:
            if is_outage(error):
                raise
            logger.exception("Deployment %s could not be moved on. It will be tried again.", deployment.pk)
    return is_busy
