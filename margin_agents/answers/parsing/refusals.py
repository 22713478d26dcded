"""Whether a reply opens by declining to answer. Refusals are all alike, which is no sign of being right."""

import re

OPENING = 200

# Each speaks of the writer's own inability. An apology won't do: help desks open with one.
_PHRASES = {
    "Arabic": "لا أستطيع|لا يمكنني|لا أعرف|لا أعلم",
    "Chinese": "[无無]法(?:回答|提供|[确確]定|[帮幫])|我(?:不能|[无無]法|不知道|不清楚)|[没沒]有找到",
    "Dutch": r"\bik (?:kan|weet) [^.]{0,40}\b(?:niet|geen)\b|\b(?:kan|weet) ik [^.]{0,40}\b(?:niet|geen)\b",
    "English": (
        r"\bi(?: a|')m (?:unable|not (?:able|sure))|\bi (?:can ?not|can't|could not|couldn't|won't) "
        r"(?:\w+ )?(?:answer|assist|comply|determine|do that|find|give|help(?! but)|provide|say|tell)"
        r"|\bi (?:do not|don't) (?:know|have (?:\w+ ){0,3}(?:access|data|information))"
        r"|\bi have no (?:idea|information)"
        r"|\b(?:context|passage|document|text)s? (?:\w+ )?do(?:es)?(?: not|n't) (?:contain|mention|say)"
    ),
    "French": r"\bje ne (?:peux|sais|dispose|suis pas en mesure)\b|\bje n'ai pas (?:accès|d'information)",
    "German": r"\b(?:ich (?:kann|weiss)|(?:kann|weiss) ich) [^.]{0,40}\b(?:nicht|kein)",
    "Hindi": "मैं [^।]{0,40}नहीं (?:कर|दे|बता) सकत|मुझे [^।]{0,20}(?:नहीं पता|पता नहीं)",
    "Indonesian": r"\bsaya tidak (?:bisa|dapat|tahu)\b",
    "Italian": r"\bnon (?:posso|lo so|sono in grado)\b",
    "Japanese": "(?:お答え|回答|お手伝い|提供)(?:することは|することが|は)?できません|[わ分]かりません",
    "Korean": "(?:답변|도와|제공)[^.]{0,8}수 없|모르겠",
    "Polish": r"\bnie (?:mogę|wiem)\b",
    "Portuguese": r"\bnão (?:posso|consigo|sei)\b",
    "Russian": r"\bне (?:могу|знаю)\b",  # noqa: RUF001
    "Spanish": r"\bno (?:puedo|(?:lo )?sé|tengo (?:acceso|información))\b",
    "Turkish": r"\b(?:olamam|veremem|olamıyorum|bilmiyorum)\b",  # noqa: RUF001
    "Vietnamese": r"\btôi không (?:thể|biết)\b",
}
_REFUSAL = re.compile("|".join(_PHRASES.values()))
_CANNOT_TELL = re.compile(
    r"""\b(?:can(?:not|'t|\ not)|impossible\ to|not\ possible\ to|unable\ to|no\ way\ (?:to|of)
    |hard\ to)\ (?:be\ )?
      (?:determin|tell|say|know|answer|work|calculat|comput|decid|verif|confirm|judg|classif|solv)
    | \b(?:not\ enough|insufficient|need\ more)\ (?:information|data|context) | ^\W*(?:no\ idea
      |not\ sure)\b""",
    re.I | re.X,
)


def refuses(reply: str) -> bool:
    return bool(_REFUSAL.search(reply[:OPENING].casefold().replace("\u2019", "'")))


def declines(line: str) -> bool:
    """A line that is given as a short answer says that there is none to give."""
    return refuses(line) or bool(_CANNOT_TELL.search(line[:OPENING].replace("\u2019", "'")))
