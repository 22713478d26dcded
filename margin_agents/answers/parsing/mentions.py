"""Whether a sentence affirms one label or one option's letter. To mention one is not to choose it."""

import re
from collections.abc import Collection

from margin_agents.answers.parsing.marks import DoubtError

_HEDGE = re.compile(
    r"""\b(?:not|no|non|never|neither|nor|nothing|none|cannot|unlikely|hardly|scarcely|barely|far|less|least|without
    |if|whether|unless|either|or|both|could|might|may|maybe|perhaps|possibly|doubt\w*|wrong\w*|incorrect\w*|false\w*
    |unclear|unsure|except|but|than|instead|opposite|out|free|mistak\w+|only|tempting|eliminat\w+|exclud\w+|too|also)\b
    |n't|\?""",
    re.X,
)
_AFFIRMS = re.compile(
    r"""(?:\b(?:is|are|was|'s|be|seems?|looks?(?:\ like)?|sounds?|as|say|pick|choose|select
    |go\ with|is\ for|in
    |(?:belongs|corresponds)\ (?:to|under)|matches|falls\ under)|[:是为は选])\ ?
    (?:(?:an?|the|clearly|definitely|likely|most\ likely|probably|therefore|thus|indeed|overall
      |very|option|choice)\ ){0,3}
    ["'(\[$]*$""",
    re.X,
)
_REASON = re.compile(r"(?:[,;:(]? ?\b(?:because|since|as(?! well))\b|[.。](?: |$)|, not\b| \(not\b).*")
_ENDS_THE_CHOICE = re.compile(r"""["')\]$]*(?:$|[.,:;!。\uff0c\uff08]| ?[\u2013\u2014(]| - |です)""")
_COMMON_WORDS = ("yes", "no", "true", "false", "none", "other")

_LEADING_LETTER = re.compile(
    r"(?i:(?:option|choice) )?[(\[$]*(?:([A-Za-z])(?=[)\]:,$]|\.(?!\w)| [-\u2013\u2014(]"
    r"|[、。]|です)"
    r"|([A-Z])(?= (?:is (?:the )?(?:correct|right|best|answer)|because|since)))"
)
_ANOTHER_LETTER = re.compile(
    r"(?:[+&/,;、和]|\b(?:or|and|well as|also|maybe|possibly|perhaps|be"
    r"|then)\b) ?(?i:option )?[($]?[A-Z](?:[).,;]|$| (?:and|or|too|are))"
)
_REASON_AFTER_LETTER = re.compile(r"\b(?:because|since)\b.*")
_REJECTED = re.compile(r"\W*(?:is|are) (?:not|wrong|incorrect)")
_LETTER = re.compile(
    r"(?<![A-Za-z0-9'°.-])([A-Z])(?=[)\]$]*(?:$|[.,:;。](?!\w)| [-\u2013\u2014(]| because"
    r"|项|です)|\) )"
)


def label_in(line: str, labels: Collection[str]) -> str | None:
    """`line` and `labels` are in lower case. Raises `DoubtError` if a label is there but not affirmed."""
    longest_first = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    pattern = re.compile(
        rf"(?<![a-z0-9\u00e0-\u052f-])(?<!\d\.)(?:{longest_first})(?![a-z0-9\u00e0-\u052f+#]|[-.]\w)"
    )
    if not (first := pattern.search(line)):
        return None
    before, after = line[: first.start()], _REASON.sub("", line[first.end() :])
    others = [other for other in pattern.finditer(after) if other[0] != first[0]]
    if first[0] in _COMMON_WORDS:  # "Yes, there is no limit"
        others = [
            other
            for other in others
            if re.search(r"(?:\b(?:or|and)|[/;]) ?$|^\W*$", after[: other.start()])
            and not re.match(" [a-z]", after[other.end() :])
        ]
    if not before.strip("\"'([") and _ENDS_THE_CHOICE.match(after):
        denial = re.fullmatch(r"\W*(?:no|false|unlikely|not.{0,12})\W*", after)
        is_denied = denial and first[0] not in ("no", "false")
        has_condition = first[0] in _COMMON_WORDS and re.match(r"\W*(?:if|unless|or)\b", after)
        is_clear = not (is_denied or has_condition)
    else:
        # Only a label that can't be an ordinary word of the sentence may have a word after it.
        words_after = 0 if first[0] in _COMMON_WORDS else 2
        is_introduced = _AFFIRMS.search(before) or (not before and first[0].isdigit())
        if first[0].isdigit() and before.endswith(" in "):  # "in 3 hours" is a circumstance.
            raise DoubtError
        is_clear = bool(is_introduced) and not _HEDGE.search(f"{before} {after}") and "不" not in before
        is_clear &= len(after.partition(",")[0].strip("\"')").split()) <= words_after and (
            after.isascii() or after == "です"
        )
    if others or not is_clear:
        raise DoubtError
    return first[0]


def leading_letter(line: str) -> str | None:
    found = _LEADING_LETTER.match(line)
    if (
        not found
        or _ANOTHER_LETTER.search(_REASON_AFTER_LETTER.sub("", line), found.end())
        or _REJECTED.match(line, found.end())
    ):
        return None
    return (found[1] or found[2]).upper()


def letter_in(line: str) -> str | None:
    if letter := leading_letter(line):
        return letter
    line = re.sub(
        r"\b[Oo]ption \(?([A-Z])\)? is (?:the )?(?:correct|right)\b(?: one| answer)?", r"it is \1", line
    )
    line = re.sub(r"\bnot \(?[A-Z]\)?,? but\b", "", line)
    stated = [
        found
        for found in _LETTER.finditer(line)
        if _AFFIRMS.search(line[: found.start()].lower().replace("  ", " "))
    ]
    if not stated:
        if re.match(r"\(?[A-Z]\b(?! [a-z=])|[B-HJ-Z] (?!=)", line):
            raise DoubtError
        return None
    first = stated[0]
    clause = re.split(r"[.,] ", line[: first.start()])[-1]
    if (
        len({found[1] for found in stated}) > 1
        or _HEDGE.search(clause.lower())
        or not leading_letter(f"{first[1]}){line[first.end() :].lstrip(')')}")
    ):
        raise DoubtError
    return first[1]
