"""The parts of a generated form that the page asks for without reloading."""

import hashlib

from django.core.cache import cache
from django.http import HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import get_language

from core.errors import Refused
from portal.web.answers.form import AnswerForm


def questions_html(form: AnswerForm) -> SafeString:
    def render() -> str:
        return render_to_string("answers/questions.html", {"answers": form})

    if form.data or form.start or form.spotlight or form.questionnaire.basis:
        return mark_safe(render())
    # A blank form is the same for everyone, and one of hundreds of questions is slow to draw.
    digest = hashlib.sha256(form.questionnaire.fingerprint.encode()).hexdigest()
    return mark_safe(cache.get_or_set(f"questions:{get_language()}:{digest}", render, timeout=None) or "")


def fragment_for(form: AnswerForm) -> HttpResponse | None:
    """The reply to a live check, a change of project or a pressed button, if the request is one."""
    if form.posted.verb == "check":
        return _live_check(form)
    if form.posted.verb == "refresh":
        return HttpResponse(questions_html(form))
    if form.posted.target and (row := form.pressed_row):
        return HttpResponse(
            render_to_string("answers/question.html", {"row": row, "focus": form.posted.focus})
        )
    return None


def _live_check(form: AnswerForm) -> HttpResponse:
    try:
        form.check()
    except Refused:
        # Submitting checks again and says what went wrong.
        return HttpResponse(status=204)
    return JsonResponse(
        {
            "faults": {
                path: {"message": fault.message, "blank": fault.is_blank}
                for path, fault in form.faults.items()
            },
            "hidden": sorted(form.questionnaire.hidden(form.given)),
        }
    )
