"""What a change or an upgrade would destroy, and which answers lead to that."""

from fnmatch import fnmatchcase

from django.db.models import QuerySet

from engine import values
from engine.plan_causes import traces
from provisioning.runs.models import BUILDING, LOSING, PlanDocument, Purpose, ResourceChange, Run

# A first order has delivered nothing yet, a delete says what it is, and an engineer reads her own plan.
GUARDED = (Purpose.CHANGE, Purpose.UPGRADE)


def losses(run: Run) -> list[ResourceChange]:
    if run.purpose not in GUARDED:
        return []
    going = list(_going(run).defer("real_address"))
    harmless = run.workspace.organization.harmless_types.values_list("pattern", flat=True)
    return [
        change
        for change in going
        if change.action == "delete" or not any(fnmatchcase(change.type, pattern) for pattern in harmless)
    ]


def lacks_consent(run: Run) -> bool:
    return run.consented_by_id is None and bool(losses(run))


def note_causes(run: Run) -> None:
    if run.purpose not in GUARDED or not (going := list(_going(run))):
        return
    plan = values.loads(bytes(PlanDocument.objects.get(run=run).content))
    found, changed = traces(plan, run.configuration.schema.local_references), _changed_inputs(run)
    for change in going:
        if trace := found.get(change.real_address):
            reached = [name for name in changed if name in trace.inputs]
            change.cause = {
                "reason": trace.reason,
                "inputs": reached or (changed if trace.has_gaps else []),
                "is_certain": len(reached) == 1 and (not trace.has_gaps or len(changed) == 1),
            }
    ResourceChange.objects.bulk_update(going, ["cause"], batch_size=500)


def _going(run: Run) -> QuerySet[ResourceChange]:
    """Without the columns that are costly to decrypt."""
    return run.changes.filter(action__in=LOSING).defer("attributes", "object_id")


def _changed_inputs(run: Run) -> list[str]:
    """Against the last success, and any run since that failed after it had begun to make changes."""
    earlier = run.workspace.runs.whole().filter(purpose__in=BUILDING, number__lt=run.number)
    shapers = []
    for other in earlier.shaping().order_by("-number").iterator(10):
        shapers.append(_values_of(other))
        if other.has_succeeded:
            break
    return [
        name
        for name, value in _values_of(run).items()
        if any(not values.same(value, before.get(name, value)) for before in shapers)
        or (name in run.answers and any(name not in before for before in shapers))
    ]


def _values_of(run: Run) -> values.Values:
    inputs = run.configuration.schema.inputs
    return {name: run.answers.get(name, item.default) for name, item in inputs.items() if not item.ephemeral}
