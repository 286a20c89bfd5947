from decimal import Decimal

import pytest

from portal.web.answers.numbers import parse_number


@pytest.mark.parametrize(
    ("typed", "number"),
    [
        *[
            (" 42\t", "42"),
            ("\u3000４２\u00a0", "42"),
            ("－１．５", "-1.5"),
            ("−7", "-7"),
            ("+4", "4"),
            ("- 4", "-4"),
        ],
        *[
            ("007", "7"),
            (".5", "0.5"),
            ("5.", "5"),
            ("1e300", "1e300"),
            ("2.5E-3", "0.0025"),
            ("٤٢٫٥", "42.5"),
        ],
        *[("1,5", "1.5"), ("0,500", "0.5"), ("1.234", "1.234"), ("1,000.5", "1000.5"), ("1.000,5", "1000.5")],
        *[
            ("1,000,000", "1e6"),
            ("1.000.000", "1e6"),
            ("1\u202f000", "1000"),
            ("1’000", "1000"),
            ("1_000", "1000"),
        ],
        *[("12,34,567", "1234567"), ("9007199254740993", "9007199254740993")],
        ("0.123456789012345678901234567890123", "0.123456789012345678901234567890123"),
    ],
)
def test_numbers_are_read_exactly_as_people_type_them(typed, number):
    assert parse_number(typed) == Decimal(number)


@pytest.mark.parametrize("typed", ["1,000", "１，０００", "١,٠٠٠", " 1,000 "])
def test_an_ambiguous_comma_gets_both_readings(typed):
    with pytest.raises(ValueError, match=r"could mean 1000 or 1\.000"):
        parse_number(typed)


@pytest.mark.parametrize(
    "typed",
    [
        "10 GB",
        "5%",
        "$5",
        "10²",
        "½",
        "1.2.3",
        "10.20.30.400",
        "1,2,3",
        "80 44",
        "0x10",
        "NaN",
        "inf",
        "-",
        ".",
    ],
)
def test_what_is_not_a_number_is_not_guessed_at(typed):
    with pytest.raises(ValueError, match="Enter a number"):
        parse_number(typed)


@pytest.mark.parametrize("typed", ["9" * 151, "1" + "0" * 5000])
def test_a_number_that_the_engine_would_round_is_refused(typed):
    with pytest.raises(ValueError, match="too many digits"):
        parse_number(typed)
