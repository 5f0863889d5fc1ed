"""What one sentence says about a claim."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from lm_eval_claimtasks.answers import Meaning

_MOST_MENTIONS = 8
_LOOK_BACK = 400
_SHORT_SENTENCE_WORDS = 5

_VERB = r"(?:support|refut|contradict|confirm|verif)\w{0,4}"
_DATA = r"(?:info(?:rmation)?|evidence|data)"
_MENTION = re.compile(
    rf"""\b(?:
      (?P<NOT_ENOUGH_INFO> nei
        | not\ (?:(?:have|provide|contain|give|offer|show|include)\ )?(?:enough|sufficient)\ {_DATA}
        | (?:insufficient|no\ sufficient)\ {_DATA} | {_DATA}\ is\ (?:insufficient|not\ sufficient)
        | neither\ (?:\w+\ )?{_VERB}\ nor\ (?:\w+\ )?{_VERB}
        | (?:not|no\ {_DATA}\ to)\ (?:\w+\ ){{0,2}}?{_VERB}\ n?or\ {_VERB} )
    | (?P<NOT_SUPPORT> unsupported)
    | (?P<SUPPORT> support(?:s|ed)?)
    | (?P<REFUTE> refute[sd]? | contradict(?:s|ed)?)
    | (?P<FIRST> (?:evidence(?:\ ?id)?|image)\ ?1 | first\ (?:image|evidence|piece\ of\ evidence))
    | (?P<SECOND> (?:evidence(?:\ ?id)?|image)\ ?2 | second\ (?:image|evidence|piece\ of\ evidence))
    )\b""",
    re.VERBOSE,
)
_SPELT_OUT = re.compile(r"nei not enough \w+|not enough \w+ nei")
_CHOICES = (Meaning.FIRST, Meaning.SECOND)
_CLAUSE_BREAK = re.compile(
    r"[,;:()]| - |\b(?:but|so|therefore|thus|hence|because|since|while|whereas|although|which)\b"
)
_NEGATOR = r"(?:not|no|never|nothing|none|without|fails?|failed|unable|lacks?|hardly|neither|nor)"
_FILLER = (
    rf"(?:be|been|to|any|a|enough|sufficient|clear|direct|well|\w+ly|appear|seem|provide|give|offer"
    rf"|lend|considered|that|{_DATA})"
)
_NEGATED = re.compile(
    rf"\b(?:{_NEGATOR}|rather than|instead of|far from)(?: {_FILLER}){{0,4}} $"
    rf"|\bnot (?:think|believe)\b|\b(?:nothing|no {_DATA}) in\b"
)
_ANY_NEGATOR = re.compile(rf"\b{_NEGATOR}\b(?! only)")
_RESTATEMENT = re.compile(r"\b(?:claim|statement|assertion) that\b.* (?=(?:is|was|can|appears) )")
_HEDGE = re.compile(
    r"\b(?:partial|partially|partly|parts?|half|somewhat|mostly|weakly|may|might|could|maybe"
    r"|perhaps|possibly|unlikely|doubt|not (?:fully|entirely|completely|wholly|necessarily))\b"
)
_SUPPOSED = re.compile(
    r"\b(?:whether|unless|suppose|assuming|either)\b|\bif\b|\bfor the claim to\b"
)
_SUPPOSED_AFTER = re.compile(r"(?: the claim)?,? (?:only )?(?:if|when|unless|or not|means)\b")
_ONE_OPTION_OF_SEVERAL = re.compile(r"\b(?:support|refut)\w*\W*(?:or|/)\W*$")
_TAKEN_BACK = re.compile(r"\b(?:in part|partially|partly)\b|\bbut\b.*\b(?:is|are|does) not\W*$")
_CLAIM = r"(?:claim|statement|assertion)"
_OBJECT_IS_CLAIM = re.compile(rf"(?: for)? (?:(?:the|this|that) (?:\w+ )?{_CLAIM}|it\b|this\W*$)")
_SUBJECT_IS_CLAIM = re.compile(rf"\b(?:{_CLAIM}|it|this)\b.*\b(?:is|be|as|was|appears|seems)\b")
_PRAISE = re.compile(r"\b(?:supports?|supported|matches|consistent|correct|choose|pick|select)\b")
_BLAME = re.compile(r"\b(?:refutes?|contradicts?|inconsistent|incorrect|unlike|rather than|over) $")
_FAULTED = re.compile(r"\b(?:refutes?|contradicts?|inconsistent|incorrect|altered|edited)\b")
_NEGATIONS = {Meaning.SUPPORT: Meaning.NOT_SUPPORT, Meaning.REFUTE: Meaning.NOT_REFUTE}


def bare_meaning(text: str) -> Meaning | None:
    """The meaning of text that is a label and nothing else."""
    words = " ".join(re.findall(r"\w+", text)) if len(text) < _LOOK_BACK and "?" not in text else ""
    if words == "not supported":
        return Meaning.NOT_SUPPORT
    mention = _MENTION.fullmatch(_SPELT_OUT.sub("nei", words))
    return Meaning[str(mention.lastgroup)] if mention else None


def meanings(sentence: str, *, choosing: bool, is_answer: bool) -> set[Meaning]:
    """What the sentence asserts. In running prose, only statements about the claim count."""
    every = (m for m in _MENTION.finditer(sentence) if (_kind(m) in _CHOICES) == choosing)
    mentions = list(islice(every, _MOST_MENTIONS + 1))
    if len(mentions) > _MOST_MENTIONS:
        return {Meaning.UNCLEAR}
    if sentence.endswith("?"):
        return {Meaning.UNCLEAR} if is_answer and mentions else set()
    is_answer = is_answer or sentence.count(" ") < _SHORT_SENTENCE_WORDS
    return set((_choices if choosing else _verdicts)(sentence, mentions, is_answer))


def settle(said: Iterable[Meaning]) -> Meaning:
    """One meaning for several. A denial agrees with any verdict except the one that it denies."""
    found = set(said)
    denials = found & set(_NEGATIONS.values())
    verdicts = found - denials
    if len(verdicts) == 1:
        (verdict,) = verdicts
        return Meaning.UNCLEAR if _NEGATIONS.get(verdict) in denials else verdict
    if verdicts or not denials:
        return Meaning.UNCLEAR
    return denials.pop() if len(denials) == 1 else Meaning.NOT_ENOUGH_INFO


def _kind(mention: re.Match[str]) -> Meaning:
    return Meaning[str(mention.lastgroup)]


def _surroundings(sentence: str, mention: re.Match[str]) -> tuple[str, str]:
    start, end = mention.span()
    return sentence[max(0, start - _LOOK_BACK) : start], sentence[end : end + _LOOK_BACK]


def _verdicts(sentence: str, mentions: list[re.Match[str]], is_answer: bool) -> Iterator[Meaning]:
    for mention in mentions:
        kind = _kind(mention)
        before, after = _surroundings(sentence, mention)
        # Words inside "the claim that ..." belong to the claim, not to the verdict on it.
        before = _RESTATEMENT.sub("claim ", before)
        clause = _CLAUSE_BREAK.split(before)[-1]
        if _SUPPOSED.search(before) or _SUPPOSED_AFTER.match(after):
            continue
        if _ONE_OPTION_OF_SEVERAL.search(before):
            yield Meaning.UNCLEAR
        elif kind is Meaning.NOT_ENOUGH_INFO:
            if not _NEGATED.search(clause):
                yield Meaning.UNCLEAR if _HEDGE.search(clause) else kind
                if after.startswith((" to ", " in ", " for ")):
                    return  # "... to support or refute it" names no further verdict.
        elif is_answer or _is_about_claim(mention.group(), before, after):
            yield _qualified(kind, clause, after)


def _is_about_claim(word: str, before: str, after: str) -> bool:
    ends_clause = (not after[:1].strip() and not after.strip()) or after[0] in ".,;)'\""
    if word.endswith("ed") or ends_clause:
        return bool(_SUBJECT_IS_CLAIM.search(before) or _OBJECT_IS_CLAIM.match(after))
    return bool(_OBJECT_IS_CLAIM.match(after))


def _qualified(kind: Meaning, clause: str, after: str) -> Meaning:
    if _HEDGE.search(clause) or _TAKEN_BACK.search(after):
        return Meaning.UNCLEAR
    negators = len(_ANY_NEGATOR.findall(clause))
    if negators <= 1 and _NEGATED.search(clause):
        return _NEGATIONS.get(kind, Meaning.UNCLEAR)
    # A negation that may or may not reach the verdict must not be guessed at.
    return Meaning.UNCLEAR if negators else kind


def _choices(sentence: str, mentions: list[re.Match[str]], is_answer: bool) -> Iterator[Meaning]:
    for mention in mentions:
        before, after = _surroundings(sentence, mention)
        lead, rest = _CLAUSE_BREAK.split(before)[-1], _CLAUSE_BREAK.split(after)[0]
        clause = f"{lead} {rest}"
        rejected = _ANY_NEGATOR.search(clause) or _BLAME.search(lead) or _FAULTED.search(rest)
        if rejected or _SUPPOSED.search(before):
            continue
        if is_answer or _PRAISE.search(clause):
            yield Meaning.UNCLEAR if _HEDGE.search(clause) else _kind(mention)
