"""What a file is for, as far as its path tells."""

import re
from functools import lru_cache
from typing import Literal

Role = Literal["source", "test", "aside", "settings", "prose", "data"]

TEST_NAME = re.compile(
    r"(?:^|/)(?:(?i:test[_-][^/]*|(?:[^/]*[_.-])?(?:tests?|spec))|[^/]*[a-z](?:Tests?|Spec))\.\w+$"
)
NAME_PARTS = re.compile(r"(test[_-])?(.*?)((?:[_.-](?:tests?|spec)|Tests?|Spec)?(?:\.\w+)?)", re.S)
"""A file's name has a subject, between whatever marks it as a test."""
_ROLES: dict[Role, re.Pattern[str]] = {
    "data": re.compile(
        r"""(?:^|/)\.|[.-]lock\b|\.min\.|(?:^|/)go\.sum$
        | \.(?:csv|tsv|jsonl|ndjson|log|out|svg|map|snap|po|ipynb|dump|bak|orig|pem|crt|har|eml|mbox)$""",
        re.I | re.X,
    ),
    "test": re.compile(
        rf"(?:^|/)(?:tests?|__tests__|specs?|testdata|__mocks__)/|conftest\.py$|{TEST_NAME.pattern}"
    ),
    "prose": re.compile(r"\.(?:md|mdx|rst|txt|adoc)$|(?:^|/)[A-Z]+$"),
    "settings": re.compile(r"\.(?:json|ya?ml|toml|ini|cfg|conf|xml|properties)$|(?:^|/)[A-Z]\w+file$"),
    "aside": re.compile(
        r"^(?:docs?|examples?|bench(?:es|marks?)?|dist|build)/|(?:^|/)(?:vendor|third_party)/"
    ),
}


@lru_cache(maxsize=2**15)
def role_of(path: str) -> Role:
    """The path is from the project's root. "data" is also what is hidden or generated."""
    return next((role for role, pattern in _ROLES.items() if pattern.search(path)), "source")


def subject_of(path: str) -> str:
    """A test shares its subject with the file that it is named after."""
    parts = NAME_PARTS.fullmatch(path.rpartition("/")[2])
    assert parts
    return parts[2]
