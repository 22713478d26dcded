"""What a report gives to search by: its words, its names, its quotations and its tracebacks."""

import re
from collections import Counter
from functools import cached_property, lru_cache

_WORD = re.compile(r"\w+")
_PART = re.compile(r"[A-Z]*[a-z\d]+|[A-Z]+")
_UNSPACED = re.compile(r"(?=([\u3040-\u9fff\uac00-\ud7af]{2}))")
_ENDINGS = "ations|ation|ions|ion|ings|ing|ers|er|ied|ed|ies|es|s|ly|e|y"
_ENDING = re.compile(rf"(?<=\w{{3}})(?:{_ENDINGS})$(?<!ss)")
_PLACE = re.compile(
    r"""(?<![\w@.\\/-])([\w@.\\/-]{0,300}\w\.[A-Za-z]\w{0,9})\b(?:(?:", line |:|\()(\d{1,7}))?"""
)
_QUOTED = re.compile(r"""(?<!\w)(["'`])([^\n]{6,200}?)\1(?!\w)|(?:Error|Exception|panic): ([^\n]{6,200})""")
_FILLERS = """
    a about after all also am an and any are as at be been before but by can could did do does doesn don each
    even for from had has have how i if in instead into is isn it its just me more my no not of on one only or
    other our should so some still than that the their them then there these they this to too was we were what
    when where which while who why will with would you your
"""
_STOP_WORDS = frozenset(_FILLERS.split())


@lru_cache(maxsize=2**15)
def terms_of(word: str) -> tuple[str, ...]:
    """Give the stems of a name's parts, and a compound as a whole too, however its parts are joined."""
    if not word.isascii():
        return (*(_UNSPACED.findall(word) or [word.casefold()]), *terms_in(re.sub(r"(?a)\W", " ", word)))
    parts = [part.lower() for part in _PART.findall(word)]
    stems = [_stem(part) for part in parts if len(part) > 1 and part not in _STOP_WORDS]
    return (*stems, "_".join(parts)) if len(parts) > 1 else tuple(stems)


def _stem(part: str) -> str:
    stem = _ENDING.sub("", part)
    return stem[:-1] if len(stem) > 3 and stem[-1] == stem[-2] else stem


def forms_of(stem: str) -> list[str]:
    """List the words that have this stem."""
    forms = (base + ending for base in (stem, stem + stem[-1]) for ending in ("", *_ENDINGS.split("|")))
    return [form for form in forms if _stem(form) == stem]


def terms_in(text: str) -> Counter[str]:
    return Counter(term for word in _WORD.findall(text) for term in terms_of(word))


class Query:
    def __init__(self, report: str) -> None:
        self._report = report
        self.words = dict.fromkeys(_WORD.findall(report))
        counts, title = terms_in(report), terms_in(report.strip().partition("\n")[0])
        self.weights = {
            term: min(count, 3) ** 0.5 * (1.5 if term in title else 1) for term, count in counts.items()
        }
        """A term counts more if it is repeated, or stands in the first line."""

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """These are the paths that it gives, each with its line numbers."""
        places: dict[str, list[int]] = {}
        for path, line in _PLACE.findall(self._report):
            places.setdefault(path.replace("\\", "/"), []).extend([int(line)] if line else [])
        return places

    @cached_property
    def phrases(self) -> list[str]:
        """These are its quotations and error messages, cut where a program would fill a value in."""
        quoted = (found[2] or found[3] for found in _QUOTED.finditer(self._report))
        pieces = (piece.strip() for text in quoted for piece in re.split(r"""['"`].*?['"`]|\d+|: """, text))
        return list(dict.fromkeys(piece for piece in pieces if len(piece) >= 10 and " " in piece))[:20]
