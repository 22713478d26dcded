"""Rendering must not change what a reply says."""

import pytest
from markupsafe import Markup

from margin_agents.ui.prose import LONGEST, markdown


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("So **2*3*4** is x**2 + y**2", "So 2*3*4 is x**2 + y**2"),
        ("*See* [the bank](https://other.example)", "See the bank (https://other.example)"),
        ("*Note*\n\n[1]: https://example.com", "Note [1]: https://example.com"),
        ("`a \u202e b` <!-- c -->", "a \\u202e b <!-- c -->"),
    ],
)
def test_nothing_is_hidden(text, read):
    assert Markup(markdown(text)).striptags() == read


def test_plain_and_very_long_texts_are_left_as_they_are():
    assert markdown("One line\n\nand  another") is None
    assert markdown("*a* " * LONGEST) is None
