"""The kind `number`: one exact value, however it is written."""

import math
import re
from decimal import Context, Decimal
from fractions import Fraction

from margin_agents.answers.kind import Kind
from margin_agents.answers.marks import MAX_ANSWER, marked_answer
from margin_agents.answers.text import as_text
from margin_agents.errors import InputError

_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_WORDS = f"{_SMALL} sixteen seventeen eighteen nineteen twenty".split()
_NUMBER = re.compile(
    rf"""(?<![\w.^])(?<!\^\{{)(?P<sign>(?<!\))-)?[$€£¥]?(?P<late_sign>(?<=[$€£¥])-)?
    (?: (?:(?P<whole>\d{{1,30}})[ ])?(?P<top>\d{{1,30}})[ ]?/[ ]?(?P<bottom>\d{{1,30}})(?!\.?\d)
      | (?: (?P<commas>[1-9]\d{{0,2}}(?:,\d{{2}}){{0,9}}(?:,\d{{3}}){{1,30}}(?!\d)(?:\.\d{{1,99}})?)
          | (?P<spaces>[1-9]\d{{0,2}}(?:[ ]\d{{3}}){{1,30}}(?!\d)(?:[.,]\d{{1,99}})?)
          | (?P<points>[1-9]\d{{0,2}}(?:(?:\.\d{{3}}){{1,30}},\d{{1,99}}|(?:\.\d{{3}}){{2,30}}))
          | (?P<digits>\d{{1,400}}+(?:[.,]\d{{1,400}}+)?|\.\d{{1,400}}+)
        )(?!\d)
        (?:(?:e|[ ]?[x*\u00d7][ ]?10\^)[{{(]?(?P<exponent>[-+]?\d++)[}})]?)?
        (?:[ ](?P<scale>{"|".join(_SCALES)})\b)?
    )""",
    re.I | re.X,
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?\d{1,30})\}\{(\d{1,30})\}")
_ASIDE = re.compile(r"(?<=\S) \([^()]*+\)|,? (?:because|since)\b.*")
# A choice between values, or a sum that is still to be worked out: no one number in it is the answer.
_NOT_ONE_VALUE = re.compile(r"\d(?: or -?|[-:^]| [-+*x] |[+*])\{?\d|sqrt|\\pi|[\u221a\u03c0]")
_POWER_OF_TEN = re.compile(r"[x*\u00d7] ?10\^")
_SPELLINGS = {"\u2212": "-", "\u2013": "-", "{,}": ",", r"\,": " ", r"\!": "", r"\$": "$", r"\times": "x"}
_SPELLINGS |= {"\u00a0": " ", "\u202f": " ", "\u2009": " ", "**": ""}
# Without a currency, K, M and B are as likely to be units.
_SUFFIX = re.compile(r"(\d)(k)\b|([$€£¥][\d.,]{1,30}+)(K|M|B|bn)\b")
_SUFFIXES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_MAX_EXPONENT = 400


class Number(Kind):
    name = "number"

    def read(self, text: str) -> str | None:
        marked = marked_answer(text)
        line = _tidy(marked or text[-MAX_ANSWER:])
        if marked or "\n" not in line:
            line = _ASIDE.sub("", line).rpartition("=")[2].strip()
            if _NOT_ONE_VALUE.search(_POWER_OF_TEN.sub("e", line.rpartition(" is ")[2])):
                return None
        numbers = list(_NUMBER.finditer(line))
        if not numbers:
            words = [word for word in re.findall(r"[\w-]+", line.lower()) if word in _WORDS]
            alone = (
                len(words) == 1 and len(line.split()) <= 2 and not re.search("hundred|sand|llion|ty ", line)
            )
            return str(_WORDS.index(words[0])) if alone else None
        # "12 apples in 3 days" leads with its result; a sentence ends with it.
        leads = marked and not any(map(str.isalpha, line[: numbers[0].start()]))
        return _written(numbers[0] if leads else numbers[-1])

    def clean(self, answer: object) -> str:
        text = as_text(answer)
        numbers = list(_NUMBER.finditer(_tidy(marked_answer(text) or text)))
        written = _written(numbers[0]) if len(numbers) == 1 else None
        if written is None:
            raise InputError(f"{text[:60]!r} is not one number. Write it like 1250, -0.5 or 3/4.")
        return written

    def same(self, first: str, second: str) -> bool:
        try:
            one, other = Fraction(self.clean(first)), Fraction(self.clean(second))
        except InputError:
            return first == second
        # 0.3333333 is 1/3, and float noise is no difference; but whole numbers are exact.
        if one.denominator == other.denominator == 1:
            return one == other
        tolerance = 10**6 if "/" in first + second else 10**12
        return abs(one - other) * tolerance <= abs(one) + abs(other)


def _tidy(text: str) -> str:
    for spelt, meant in _SPELLINGS.items():
        text = text.replace(spelt, meant)
    text = _SUFFIX.sub(
        lambda found: f"{found[1] or found[3]} {_SUFFIXES[(found[2] or found[4]).lower()]}", text
    )
    text = re.sub(r"(?<=\d)(?=\\[dt]?frac)", " ", text)
    return _LATEX_FRACTION.sub(r"\1/\2", text).strip()


def _written(found: re.Match[str]) -> str | None:
    """The value as a plain decimal, or as a fraction if its decimals never end."""
    if found["top"]:
        if not int(found["bottom"]):
            return None
        value = int(found["whole"] or 0) + Fraction(int(found["top"]), int(found["bottom"]))
    else:
        exponent = found["exponent"] or "0"
        if len(exponent) > 4 or abs(int(exponent)) > _MAX_EXPONENT:
            return None
        digits = (found["commas"] or "").replace(",", "") or (found["points"] or "").replace(".", "")
        digits = digits or (found["spaces"] or found["digits"]).replace(" ", "")
        value = Fraction(digits.replace(",", ".")) * Fraction(10) ** int(exponent)
        value *= _SCALES.get((found["scale"] or "").lower(), 1)
    if found["sign"] or found["late_sign"]:
        value = -value
    places = value.denominator.bit_length()
    if 10**places % value.denominator:
        return str(value)
    exact = Context(prec=places + math.ceil(value.numerator.bit_length() / 3) + 1)
    return f"{exact.divide(Decimal(value.numerator), Decimal(value.denominator)):f}"
