"""The ways to write one number."""

# ruff: noqa: RUF001

import math
import re
import unicodedata
from decimal import Context, Decimal
from fractions import Fraction

from margin_agents.answers.parsing.marks import with_carets

MAX_EXPONENT = 400
_SCALES = {
    "hundred": 10**2,
    "thousands?|tausend|mille|тыс(?:яч[аи]?)?|千": 10**3,
    "万|萬|만": 10**4,
    "lakhs?|lacs?": 10**5,
    "mill?i(?:ons?|onen|one|oni)|millón|millones|milh(?:ão|ões)|miljoen|mio|mln|mn|млн|миллион(?:а"
    "|ов)?|百万": 10**6,
    "crores?|千万": 10**7,
    "亿|億|억": 10**8,
    "billions?|bn|bln|mrd|milliard(?:s|en?)?|miliard[oi]|млрд|миллиард(?:а|ов)?": 10**9,
    "trillions?|tn|trn|万亿": 10**12,
}
_AFTER_MONEY = {"k": "thousand", "m": "million", "mm": "million", "b": "billion", "t": "trillion"}
_UNSPACED = r"\u3040-\u9fff\uac00-\ud7a3\u0e00-\u0e7f"
_CURRENCY = (
    r"(?:(?-i:[A-Z]{0,3})[$£¥\u20a0-\u20bf]|\b(?-i:Rs\.?|Rp\.?|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|CNY))[ ]?"
)
NUMBER = re.compile(
    rf"""(?<![^\W{_UNSPACED}])(?<![.^])(?<!\^\{{)
    (?P<sign>(?<!\))-|\b(?:negative|minus)[ ]|负|負)?
    (?P<currency>{_CURRENCY})?(?P<late_sign>(?(currency)-|(?!)))?
    (?: (?:(?P<whole>\d{{1,30}})[ ])?(?P<top>\d{{1,30}})[ ]?/[ ]?(?P<bottom>\d{{1,30}})(?!\.?\d)
      | (?: (?P<commas>[1-9]\d{{0,2}}(?:,\d{{2}}){{0,9}}(?:[,_'’]\d{{3}}){{1,30}}(?!\d)(?:\.\d{{1,99}})?)
          | (?P<spaces>[1-9]\d{{0,2}}(?:[ ]\d{{3}}){{1,30}}(?!\d)(?:[.,]\d{{1,99}})?)
          | (?P<points>[1-9]\d{{0,2}}(?:(?:\.\d{{3}}){{1,30}},\d{{1,99}}|(?:\.\d{{3}}){{2,30}}))
          | (?P<fixed>\d{{1,30}}\.\d{{0,30}})\\(?:overline|bar)\{{(?P<repeating>\d{{1,30}})\}}
          | (?P<digits>\d{{1,400}}+(?:[.,]\d{{1,400}}+)?|\.\d{{1,400}}+)
        )(?!\d)
        (?:(?:e|[ ]?[x*×·][ ]?10\^)(?P<bracket>[{{(])?(?P<exponent>[-+]?\d++)(?(bracket)[}})]))?
        (?:[ ]?(?P<scale>{"|".join(reversed(_SCALES))})(?![^\W{_UNSPACED}]))?
    )""",
    re.I | re.X,
)
_SPELLINGS = {
    **dict.fromkeys("−‐‑‒–－﹣", "-"),
    "{,}": ",",
    r"\,": " ",
    r"\!": "",
    r"\$": "$",
    r"\%": "%",
    "**": "",
    r"\times": "x",
    r"\cdot": "x",
    r"\approx": "≈",
    r"^\circ": "°",
    r"^{\circ}": "°",
    "\\ ": " ",
    "⁄": "/",
}
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_MONEY_SUFFIX = re.compile(rf"({_CURRENCY}[\d.,]{{1,30}}+) ?(mm|[kmbt])\b|(\d)((?-i:k))\b", re.I)
_OWED = re.compile(
    r"\((?=[^()]*[$£¥\u20a0-\u20bf])([^()\d]{0,5}[\d.,]+(?: ?\w{0,8}| ?€))\)"
    r"|([$£¥\u20a0-\u20bf])\(([\d.,]+)\)"
)


def tidy(text: str) -> str:
    """Rewrite LaTeX and typography as plain text."""
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf|boxed)\{([^{}]*+)\}", r" \1", text)
    text = re.sub(
        r"(?<![\\\w])\$(?=\S)((?:[^$\\]|\\.)++)(?<=\S)\$(?!\d)|\\[()\[\]]|\$\$",
        lambda found: found[1] or "",
        text,
    )
    text = with_carets(text)
    for spelt, meant in _SPELLINGS.items():
        text = text.replace(spelt, meant)
    text = re.sub("[⁰¹²³⁴-⁹⁻⁺]+", lambda found: "^" + found[0].translate(_SUPERSCRIPTS), text)
    text = re.sub(
        "[¼-¾⅐-⅞]", lambda found: "\0" + unicodedata.normalize("NFKC", found[0]).replace("⁄", "/"), text
    )
    text = re.sub(r"\\[dt]?frac\{(-?\d{1,30})\}\{(\d{1,30})\}", "\0\\1/\\2", text)
    text = re.sub(r"(?<!\S)-\0", "-", text).replace("\0", " ")
    text = " ".join(text.split())
    text = _MONEY_SUFFIX.sub(
        lambda found: f"{found[1] or found[3]} {_AFTER_MONEY[(found[2] or found[4]).lower()]}", text
    )
    # Brackets around money mean a loss, unless they are an aside on another number.
    return _OWED.sub(
        lambda found: (
            found[0] if re.search(r"\d", text[: found.start()]) else f"-{found[1] or found[2] + found[3]}"
        ),
        text,
    )


def written(found: re.Match[str]) -> str | None:
    """Write the value as a plain decimal, or as a fraction if its decimals never end."""
    if (value := _size(found)) is None:
        return None
    if found["sign"] or found["late_sign"]:
        value = -value
    places = value.denominator.bit_length()
    if 10**places % value.denominator:
        return str(value)
    exact = Context(prec=places + math.ceil(value.numerator.bit_length() / 3) + 1)
    return f"{exact.divide(Decimal(value.numerator), Decimal(value.denominator)):f}"


def _size(found: re.Match[str]) -> Fraction | None:
    if found["top"]:
        bottom = int(found["bottom"])
        return int(found["whole"] or 0) + Fraction(int(found["top"]), bottom) if bottom else None
    exponent = found["exponent"] or "0"
    if len(exponent) > 4 or abs(int(exponent)) > MAX_EXPONENT:
        return None
    if repeating := found["repeating"]:
        shift = 10 ** len(found["fixed"].partition(".")[2])
        value = Fraction(found["fixed"]) + Fraction(int(repeating), shift * (10 ** len(repeating) - 1))
    else:
        digits = re.sub("[,_'’]", "", found["commas"] or "") or (found["points"] or "").replace(".", "")
        value = Fraction((digits or (found["spaces"] or found["digits"]).replace(" ", "")).replace(",", "."))
    scale = next(
        (size for words, size in _SCALES.items() if re.fullmatch(words, found["scale"] or "", re.I)), 1
    )
    return value * Fraction(10) ** int(exponent) * scale
