"""CSV files that are safe to open in Excel."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

_EXCEL_CELL_LENGTH = 32_767
# Also after a semicolon, which is where Excel splits cells in much of Europe.
_BEFORE_A_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[-=+@－＝＋＠])')

Row = Iterable[str]


def csv_pieces(header: Row, batches: Iterable[Iterable[Row]]) -> Iterator[str]:
    """One piece for each batch, so that a large file can be streamed."""
    # Without the mark, Excel does not read UTF-8.
    yield "\ufeff" + csv_lines([header])
    yield from map(csv_lines, batches)


def csv_lines(rows: Iterable[Row]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(text: str) -> str:
    """Excel would carry the rest of a longer text into new cells, where it could be a formula."""
    text = _BEFORE_A_FORMULA.sub(r"\1'", text)
    units = text.encode("utf-16-le", errors="replace")
    kept = units[: 2 * (_EXCEL_CELL_LENGTH - 1)]
    return kept.decode("utf-16-le", errors="ignore") + "…" * (kept != units)
