import re

from hypothesis import given
from hypothesis import strategies as st

from engine.masking import MASK, Masker

# Few letters, so that secrets begin alike and contain one another.
LETTERS = "ab|("


@given(st.lists(st.text(LETTERS, min_size=4, max_size=14), min_size=1, max_size=30), st.data())
def test_the_longest_secret_that_begins_at_each_place_is_hidden(secrets, data):
    secrets += [secrets[0] + "a" * length for length in range(12)]
    text = "".join(data.draw(st.lists(st.sampled_from(secrets) | st.text(LETTERS, max_size=5))))
    one_by_one = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
    assert Masker(secrets).mask(text) == re.sub(one_by_one, MASK, text)
