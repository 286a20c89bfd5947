"""Numbers as people type them."""

import re
from decimal import Decimal

from django.utils.translation import gettext as _

from core.identifiers import as_typed

# The engine keeps 512 bits, which is a little over 150 digits.
MOST_DIGITS = 150
_MOST_PLACES = 1000
_MARKS = str.maketrans(dict.fromkeys("−–‐ー", "-") | {"’": "'", "٫": ".", "٬": "'", "。": ".", "、": ","})
_PLAIN = re.compile(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[,. '_])(\d{2,3}(?P=mark))*\d{3})((?!(?P=mark))[.,](?P<part>\d+))?"
)
_DECIMAL_COMMA = re.compile(r"(?P<whole>\d+),(?P<part>\d+)")


def parse_number(typed: str) -> int | Decimal:
    """Raises ValueError with a message for the person who typed it."""
    # Normalising would turn 10² into 102.
    has_exponent = any(c.isdigit() and not c.isdecimal() for c in typed)
    text = "" if has_exponent else as_typed(typed).translate(_MARKS)
    text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
    sign, digits = (text[0], text[1:].lstrip()) if text.startswith(("+", "-")) else ("", text)
    if _AMBIGUOUS.fullmatch(digits):
        readings = {"whole": sign + digits.replace(",", ""), "fraction": sign + digits.replace(",", ".")}
        raise ValueError(_("This could mean %(whole)s or %(fraction)s. Type the one you mean.") % readings)
    if not _PLAIN.fullmatch(digits):
        match = _GROUPED.fullmatch(digits) or _DECIMAL_COMMA.fullmatch(digits)
        if not match or (match.groupdict().get("mark") == "." and re.search(r"\.\d\d\.", digits)):
            raise ValueError(_("Enter a number, such as 12 or 0.5, without a unit."))
        digits = re.sub(r"\D", "", match["whole"]) + (f".{match['part']}" if match["part"] else "")
    number = Decimal(sign + digits)
    written = format(number, "f")
    if len(written.replace(".", "").strip("-0")) > MOST_DIGITS or len(written) > _MOST_PLACES:
        raise ValueError(_("This number has too many digits."))
    return int(number) if number == number.to_integral_value() else number
