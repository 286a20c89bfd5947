import zlib

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from core.access import can, find
from core.roles import Action
from portal.web.answers.summary import Line, lines_of_run
from portal.web.outputs import results_of
from portal.web.pages import Request, page, paged
from portal.web.run_guards import guards_of
from portal.web.stack_standing import objections_to, parts_of_order
from portal.web.statuses import Badge, causes_of, run_headline
from provisioning.allowances.costs import quote_of
from provisioning.nocode import requests, standing
from provisioning.nocode.verdicts import AnswersRefused
from provisioning.runs import ordinary, services
from provisioning.runs.models import BUILDING, RUNNING, SUCCEEDED, Run, Status
from provisioning.runs.waiting import why_it_waits
from provisioning.stacks.steps import State
from provisioning.workspaces.engines import title_of

_CHUNKS_AT_ONCE = 200


def run(request: Request, pk: str) -> HttpResponse:
    run = find(Run, request.user, Action.REVIEW, pk=pk)
    workspace, waiting = run.workspace, why_it_waits(run)
    tally = run.changes.aggregate(
        total=Count("pk"),
        **{
            action: Count("pk", filter=Q(action=action))
            for action in ("create", "update", "replace", "delete", "forget")
        },
        **{progress: Count("pk", filter=Q(progress=progress)) for progress in ("working", "done", "failed")},
    )
    replies = list(run.help_requests.values_list("replied_at"))
    quote = quote_of(run)
    parts = parts_of_order(workspace, run)
    headline = run_headline(run)
    if run.awaits_stack and not run.is_finished and any(part.state == State.WAITING for part in parts):
        headline, waiting = Badge(_("Needs a decision"), "act"), [_("One of its parts waits. See below.")]
    news = (parts, run.status, run.stop_requested_at, run.kill_requested_at, waiting, tally, replies, quote)
    moment = str(zlib.crc32(repr(news).encode()))
    if request.htmx and request.GET.get("seen") == moment:
        return HttpResponse(status=204)
    applied = standing.applied_run if workspace.is_no_code else ordinary.last_applied
    sees_workspace = can(request.user, Action.VIEW, workspace)
    is_current = sees_workspace and run.has_succeeded and applied(workspace) == run
    return page(
        request,
        "runs/live.html" if request.htmx else "runs/run.html",
        workspace.organization,
        run=run,
        workspace=workspace,
        sees_workspace=sees_workspace,
        moment=moment,
        headline=headline,
        waiting=waiting,
        tally=tally,
        parts=parts,
        objections=objections_to(run),
        changes=paged(request, run.changes.all(), 100),
        causes=causes_of(run),
        results=results_of(request.user, workspace) if is_current else None,
        lines=_lines_of(run),
        quote=quote,
        engine=title_of(run.engine),
        is_admin=can(request.user, Action.ADMINISTER, run),
        is_stopping=run.status in RUNNING and run.stop_requested_at and not run.kill_requested_at,
        can_cancel=can(request.user, services.action_to_cancel(run), run),
        can_decide=run.status == Status.PLANNED and can(request.user, services.action_to_decide(run), run),
        can_retry=workspace.is_no_code
        and requests.can_be_retried(run)
        and can(request.user, services.action_to_queue(run.purpose), run),
        can_explain=run.errors and can(request.user, Action.ADMINISTER, workspace.organization),
        **guards_of(request.user, run),
    )


def _lines_of(run: Run) -> list[Line]:
    if run.purpose not in BUILDING:
        return []
    earlier = standing.building_runs(run.workspace).filter(status__in=SUCCEEDED, number__lt=run.number)
    return lines_of_run(run, run.workspace.order.offering.variables, earlier.first())


def as_the_cli_prints_it(request: Request, org: str, workspace: str, pk: str) -> HttpResponse:
    return redirect("run", find(Run, request.user, Action.REVIEW, pk=pk).pk)


def log(request: Request, pk: str) -> HttpResponse:
    """The log after a given chunk, and a marker that asks for the rest."""
    run, after = find(Run, request.user, Action.REVIEW, pk=pk), request.GET.get("after", "")
    last = int(after) if after.isdecimal() and len(after) < 19 else 0
    chunks = list(run.log_chunks.filter(pk__gt=last)[:_CHUNKS_AT_ONCE])
    context = {
        "run": run,
        "text": b"".join(chunk.text for chunk in chunks).decode(errors="replace"),
        "after": chunks[-1].pk if chunks else last,
        "has_more": len(chunks) == _CHUNKS_AT_ONCE,
    }
    return render(request, "runs/log.html", context)


def download_log(request: Request, pk: str) -> HttpResponse:
    run = find(Run, request.user, Action.REVIEW, pk=pk)
    return HttpResponse(
        run.log_chunks.values_list("text", flat=True).iterator(), content_type="text/plain; charset=utf-8"
    )


@require_POST
def confirm(request: Request, pk: str) -> HttpResponse:
    services.confirm(request.user, find(Run, request.user, Action.DECIDE, pk=pk))
    return redirect("run", pk)


@require_POST
def discard(request: Request, pk: str) -> HttpResponse:
    services.discard(request.user, find(Run, request.user, Action.DECIDE, pk=pk))
    return redirect("run", pk)


@require_POST
def cancel(request: Request, pk: str) -> HttpResponse:
    services.cancel(request.user, find(Run, request.user, Action.MANAGE, pk=pk))
    return redirect("run", pk)


@require_POST
def force_cancel(request: Request, pk: str) -> HttpResponse:
    services.force_cancel(request.user, find(Run, request.user, Action.ADMINISTER, pk=pk))
    return redirect("run", pk)


@require_POST
def retry(request: Request, pk: str) -> HttpResponse:
    failed = find(Run, request.user, Action.MANAGE, pk=pk, workspace__is_no_code=True)
    try:
        return redirect("run", requests.retry(request.user, failed).pk)
    except AnswersRefused:
        messages.info(request, _("Some answers need another look before this can be tried again."))
        return redirect("edit_and_retry", pk)
