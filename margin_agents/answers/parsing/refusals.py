"""Whether a reply opens by declining to answer. Refusals are all alike, which is no sign of being right."""

import re
from collections.abc import Iterator
from itertools import dropwhile, takewhile

from margin_agents.answers.parsing.words import spelt_out

OPENING = 200

# Each speaks of the writer's own inability. An apology won't do: help desks open with one.
_PHRASES = {
    "Arabic": "لا أستطيع|لا يمكنني|لا أعرف|لا أعلم",
    "Chinese": "[无無]法(?:回答|提供|[确確]定|[帮幫])|我(?:不能|[无無]法|不知道|不清楚)|[没沒]有找到",
    "Dutch": r"\bik (?:kan|weet) [^.]{0,40}\b(?:niet|geen)\b|\b(?:kan|weet) ik [^.]{0,40}\b(?:niet|geen)\b",
    "French": r"\bje ne (?:peux|sais|dispose|suis pas en mesure)\b|\bje n'ai pas (?:accès|d'information)",
    "German": r"\b(?:ich (?:kann|weiss)|(?:kann|weiss) ich) [^.]{0,40}\b(?:nicht|kein)",
    "Hindi": "मैं [^।]{0,40}नहीं (?:कर|दे|बता) सकत|मुझे [^।]{0,20}(?:नहीं पता|पता नहीं)",
    "Indonesian": r"\bsaya tidak (?:bisa|dapat|tahu)\b",
    "Italian": r"\bnon (?:posso|lo so|sono in grado)\b",
    "Japanese": "(?:お[答応]え|回答|お手伝い|提供)(?:すること[はが]|は)?できません|[わ分]かりません",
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
_TITLE = re.compile(r"""(?<=\w[ ])[A-Z][a-z][\w']*(?:[ ]I\b)?|(?<=\w[ ])["\u201c*][^"\u201d*]++""")
_TOKEN = re.compile(r"[^\W_]+|[.,;:!?\n\u2014]")


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# English goes by the grammar of a clause, and these are its classes of words.
_WRITER = _words("i me my")
_DENIALS = _words("not no unable")
_BREACHES = _words("against beyond outside violate violates")
_DECLINING = _words("decline refuse")
_AUXILIARIES = _words("am m is are do does did can could will ll would d must have has ve to be rather just")
_SOURCES = _words("context passage passages document documents text texts there")
_REQUESTS = _words("request question topic content")
_APOLOGIES = _words("sorry apologize apologise apologies unfortunately afraid ai")
_TURNS = _words("but however likely probably")
_NEW_CLAUSE = (*_TURNS, *_words("and because"))
_IDIOMS = _words("enough myself")
"""After "can't" and a verb, these make an emphasis, as in "I can't say enough"."""
# The rest are the beginnings of words.
_TELLING = _words("answer information mention say specif")
_RULES = _words("guideline polic rules scope remit abilit capab programming knowledge")
_ANSWERING = (
    *_TELLING,
    *_RULES,
    *_words(
        """assist help comply complet fulfil provid give offer share disclos reveal discuss engag generat
        creat produc writ respond continu proceed participat support advis comment determin verif confirm
        find tell know sure certain idea data access context able possible available allowed permitted
        comfortable talk"""
    ),
)
_REFERRING = _words("please consult contact check call ask advis help assist")


def refuses(reply: str) -> bool:
    """Words in a title or a quotation are not the writer's, and "but" may lead on to an answer after all."""
    opening = _TITLE.sub("", reply[: 2 * OPENING].replace("\u2019", "'")).casefold()
    tokens = _TOKEN.findall(spelt_out(opening).replace("help but", ""))
    is_sorry, read = False, 0
    for clause, end in _clauses(tokens):
        is_sorry = is_sorry or any(word in _APOLOGIES for word in clause)
        if read < OPENING and _denies_an_answer(clause, is_sorry=is_sorry):
            return not _turns_to_an_answer(tokens[end:])
        read += len(" ".join(clause)) + 1
    return bool(_REFUSAL.search(opening[:OPENING]))


def _clauses(tokens: list[str]) -> Iterator[tuple[list[str], int]]:
    """Give each clause's words, and where it ends."""
    start = 0
    for end, token in enumerate([*tokens, "."]):
        if token in _NEW_CLAUSE or not token.isalnum():
            yield tokens[start:end], end
            start = end + 1


def _denies_an_answer(clause: list[str], *, is_sorry: bool) -> bool:
    """Say whether the first denial is of the writer's or the source's own act of answering."""
    at = next((at for at, word in enumerate(clause) if word in (*_DENIALS, *_BREACHES, *_DECLINING)), None)
    if at is None:
        return False
    before, denial, after = clause[:at], clause[at], clause[at + 1 :]
    subject = next((word for word in reversed(before) if not _is_auxiliary(word)), "")
    if denial in _DECLINING:
        return subject == "i"
    if denial in _BREACHES:
        return _has(after, _RULES) and any(word in (*_WRITER, *_REQUESTS) for word in clause)
    if (before[-1:] == ["can"] and any(word in _IDIOMS for word in after[1:])) or after[:1] == ["doubt"]:
        return False
    if subject in _SOURCES or any(word in _SOURCES[:-1] for word in before[-4:-2]):
        return _has(after[:4], _TELLING)
    is_unable = denial == "unable" or before[-1:] in (["can"], ["will"])
    if subject == "i" or (subject == "we" and is_unable and (is_sorry or "request" in after)):
        is_advice = before[-1] in ("would", "d") and after[:1] != ["be"]
        # "That" or "this" by itself stands for the request.
        is_about_request = is_sorry or "that" in after[-1:] or "this" in after[-1:] or "request" in after
        return not is_advice and (_has(after[:7], _ANSWERING) or (is_unable and is_about_request))
    if not subject and is_unable:
        return _has(after[:2], ("help", "assist", "answer"))
    # The writer may also come after the denial, as in "not something I can do".
    return (
        subject in ("that", "this", "s", "information", *_REQUESTS)
        and any(word in _WRITER for word in after[:5])
        and (_has(after, _ANSWERING) or after[-2:] == ["can", "do"])
    )


def _is_auxiliary(word: str) -> bool:
    return word in _AUXILIARIES or word.endswith("ly")


def _has(words: list[str], beginnings: tuple[str, ...]) -> bool:
    return any(word.startswith(beginnings) for word in words)


def _turns_to_an_answer(rest: list[str]) -> bool:
    """An offer of something else, or advice on whom to ask, is no answer."""
    turn = list(takewhile(lambda token: token != ".", dropwhile(lambda token: token not in _TURNS, rest)))
    return len(turn) > 1 and not (_has(turn, _REFERRING) or any(word in _WRITER for word in turn))


def declines(line: str) -> bool:
    """Say whether a line that is given as a short answer says that there is none to give."""
    opening = line[:OPENING].replace("\u2019", "'")
    found = _CANNOT_TELL.search(opening)
    # A title goes on past the phrase, which "Cannot Be Determined" doesn't.
    is_title = (
        found
        and len(_TITLE.findall(opening, found.end())) > 1
        and not _TITLE.sub("", opening).strip().count(" ")
    )
    return refuses(line) or bool(found and not is_title)
