"""Questions as HTML. Most of a long form is untouched, and such a question is drawn once for everyone."""

import hashlib

from django.core.cache.backends.locmem import LocMemCache
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import get_language

from portal.web.answers.form import AnswerForm, Row
from portal.web.markup import markdown

# A usual question takes 1,000 characters.
_LONGEST_KEPT = 10_000
drawn = LocMemCache("questions", {"TIMEOUT": None, "OPTIONS": {"MAX_ENTRIES": 5000}})


def question_html(row: Row, focus: str = "") -> SafeString:
    question, notes = row.question, markdown(row.question.help)
    if question.input.deprecated or question.input.ephemeral or row.unfit is not None:
        notes += render_to_string("answers/cautions.html", {"row": row})
    return format_html(
        '<div class="question" data-name="{}"{}{}>{}</div>\n',
        question.name,
        focus and format_html(' data-focus="{}"', focus),
        " hidden" * row.hidden,
        render_to_string("answers/locked.html", {"row": row}) if question.locked else row.widget.html(notes),
    )


def questions_html(form: AnswerForm) -> SafeString:
    language, version = get_language(), form.questionnaire.version.pk

    def html_of(row: Row) -> SafeString:
        if not _is_impersonal(row):
            return question_html(row)
        # A version never changes, so it and the name stand for the input, which is slow to spell out.
        shown = [language, version, row.hidden, vars(row.question) | {"input": row.question.name}]
        key = hashlib.sha256(ascii(shown).encode()).hexdigest()
        if (html := drawn.get(key)) is None:
            html = question_html(row)
            if len(html) <= _LONGEST_KEPT:
                drawn.set(key, html)
        return html

    def joined(rows: list[Row]) -> SafeString:
        return mark_safe("".join(map(html_of, rows)))

    sections = [(title, joined(rows)) for title, rows in form.sections]
    context = {"answers": form, "sections": sections, "more": joined(form.more)}
    return render_to_string("answers/questions.html", context)


def _is_impersonal(row: Row) -> bool:
    """Whether nothing shows but what the author and the admin wrote."""
    shows_earlier_answer = row.question.locked or row.unfit is not None
    # A button can leave a fold open in a question that is otherwise untouched.
    was_pressed = row.widget.holds(row.widget.pressed)
    return not (row.question.secret or shows_earlier_answer or was_pressed) and row.widget.is_pristine
