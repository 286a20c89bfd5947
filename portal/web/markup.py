"""Authors' Markdown as safe HTML."""

import re
from collections.abc import Mapping
from functools import lru_cache

import nh3
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt

from provisioning.nocode.misfits import OUTPUT_QUOTE

# In a description, <name> is a placeholder to read. A README uses real HTML for its tables.
_PLAIN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_WITH_HTML = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# Images would tell another server who is reading.
_TAGS = nh3.ALLOWED_TAGS - {"img", "map", "area", "header", "footer", "nav", "aside"}


@lru_cache(maxsize=2048)
def markdown(text: str) -> SafeString:
    return _cleaned(_PLAIN.render(text))


def readme(text: str) -> SafeString:
    return _cleaned(_WITH_HTML.render(text))


def with_outputs(text: str, outputs: Mapping[str, str]) -> SafeString:
    """Values go in after the Markdown is rendered, so that they stay text."""
    names = OUTPUT_QUOTE.findall(text)
    html = _PLAIN.render(OUTPUT_QUOTE.sub(lambda match: f"FWOUTPUT{names.index(match[1])}X", text))
    quoted = {str(index): outputs.get(name, "…") for index, name in enumerate(names)}
    return _cleaned(re.sub(r"FWOUTPUT(\d+)X", lambda match: escape(quoted.get(match[1], "")), html))


def _cleaned(html: str) -> SafeString:
    safe = nh3.clean(html, tags=_TAGS, url_relative="deny")
    # The page has its own first- and second-level headings. Wide blocks scroll, so they take focus.
    safe = re.sub(r"<(/?)h([1-4])>", lambda match: f"<{match[1]}h{max(int(match[2]) + 1, 3)}>", safe)
    safe = re.sub(r'<a(?: href="[^"]*")? rel="[^"]*">\s*</a>', "", safe)
    return mark_safe(re.sub(r"<(pre|table)>", r'<\1 tabindex="0">', safe))
