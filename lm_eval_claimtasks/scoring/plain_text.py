"""A reply in plain lower case, with capitals for what bears on its label.

NAME0 and SAID0 are a name and a predicate of the first label, ANS the asked-for marker, WAIT words
that take an answer back, PART a part of the claim, and NUMBER a boxed number.
"""

import re
from functools import lru_cache

from lm_eval_claimtasks.core.answers import Answers

WORD = r"(?:NAME|SAID)\d+"
ANSWER = r"(?:answer|label|verdict|classification|decision|prediction|determination|choice)"

_TYPOGRAPHY = str.maketrans("_’‘“”：。–—", " ''\"\":.--", "*`$\u200b\u2060\ufeff")
_PLAINER = {
    # Quoted words are someone else's, and a list of JSON objects holds facts or parts.
    r'(claim|statement|says?|states?|reads|writes?)(?: that)?[:,]? "[^"\n]{0,600}"': r"\1",
    r":\s*+\[\s*+\{[^\]#<]*": ":[]",
    r""",\s*+(?=["'][\w ]{1,40}["'] ?:)""": "\n",
    r"n(?:'t|(?<=cann)ot)|un(?<!\wun)(?!der|i)(?=[a-z]{5,9}ed\b)": " not ",
    r"t's\b": "t is",
    r"fail(?:s|ed)? to": "does not",
    r"\\boxed\{[-+\d]": "NUMBER",
    r"<(?:\|[^<>\n]*|end of turn|turn\||/s)>|~~[^~\n]*~~|\\(?:boxed|text\w*|math\w+)?|[{}\"']": "",
}
_RETRACTION = re.compile(
    r"\b(?=[a-z])(?<!if )(?<!had )(?:(?<![\w,] )(?:but )?(?:actually|[oa]h|re-?(?:read|check)ing)"
    r"|(?:wait|(?<!\w )(?:no|nope|edit|update|correction))(?! ?[\w<])|wait (?:no|let|i|a)"
    r"|(?:hold|hang) on|hmm+|oops|sorry|(?:scratch|strike) that|never ?mind|or (?:is it|rather)"
    r"|i(?: have|ve| am|m)? (?:mis|mixed|no longer|made an? |meant|t\w+ (?:\w+ )?back|retract"
    r"|withdr|stand corr|chang|apologi|overlook|(?:\w+ ){1,4}(?:wrong|backward|incorr))[^,.:\nA]*"
    r"|my (?:mistake|bad|error|apologies)|let me (?:correct|re\S+)|second (?:look|thoughts?)"
    r"|(?:on|upon|after) (?:closer \w+|further \w+|re-?(?:flect|check|exam|read)\w+)"
    r"|look\w* (?:again|more \w+)|(?:ignore|disregard) (?:that|my \w+|the above)"
    rf"|(?:(?:that|{ANSWER}|above) is|(?<!claim )was) (?:wrong|incorrect|not right|a mistake))\b"
)
_QUESTION = re.compile(
    r"\b(?:(?:whether|(?:check|determine|see|tell|decide|verify) if)\b[^,.:;\nA]*"
    r"|(?<!i )(?:suppose|imagine|what if)\b[^\nA]*)"
)
_PART = re.compile(r"\b(?:part|half|portion|aspect|sub-?claim)s?\b( \d)?(?: of \w+ claim)?")
# The labels, listed or defined as in the prompt.
_ECHO = re.compile(
    r"(?=[A-Z])(ANS )?(?:NAME|SAID)(\d+)"
    r"(?:(?:[ ,/-]|\n(?:-|\d\.)|\n?n?or\s|and |\1)++(?:NAME|SAID)(?!\2)\d+)+"
    rf"|(?:^[- ]*{WORD} ?: (?!.*ANS)[^\n.]*\.?(?:\n|\Z)){{2,}}",
    re.MULTILINE,
)


def plain_text(reply: str, answers: Answers) -> str:
    marker, phrases, stand_ins = _vocabulary(answers)
    text = marker.sub(" ANS ", _plain(re.sub(r"(</\w+>) *(?=[A-Z(])", "\\1\n", reply)))
    text = re.sub(r"</(?!think)\w+>?", " - ", re.sub(r"<(?:ans|answer|label)>", "\nanswer: ", text))
    text = re.sub(r"(:|ANS)\n(?!therefore)", r"\1 ", _lines(text))
    text = _PART.sub(r"PART\1", _QUESTION.sub("", _RETRACTION.sub("WAIT", text)))
    text = phrases.sub(lambda found: stand_ins[found[0]], text)
    return _ECHO.sub(lambda found: found.expand(r"\1options") if found[2] else "", text)


def _plain(text: str) -> str:
    text = text.lower().translate(_TYPOGRAPHY)
    for pattern, plainer in _PLAINER.items():
        text = re.sub(pattern, plainer, text)
    return _lines(text.replace("statement", "claim").replace("e.g.", "for example"))


def _lines(text: str) -> str:
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))


@lru_cache
def _vocabulary(answers: Answers) -> tuple[re.Pattern[str], re.Pattern[str], dict[str, str]]:
    stand_ins = dict.fromkeys(answers.reversals, "WAIT")
    for index, words in enumerate(answers.words):
        stand_ins |= {_plain(predicate): f"SAID{index}" for predicate in words.predicates}
        stand_ins |= {_plain(name): f"NAME{index}" for name in words.names}
        stand_ins |= {f"ANS {short}": f"ANS NAME{index}" for short in words.shorthands}
    stand_ins |= {_plain(label): f"NAME{index}" for index, label in enumerate(answers.labels)}
    longest_first = "|".join(map(re.escape, sorted(stand_ins, key=len, reverse=True)))
    phrases = re.compile(rf"(?<!\w)(?:{longest_first})(?!\w|-\w|\.\d| {ANSWER})", re.ASCII)
    marker = re.escape(_plain(answers.marker or "").strip("#: ")) or "(?!)"
    if not marker.startswith("<"):
        marker = rf"(?:^|(?<=[.#>,] ))(?:final )?{marker}(?: ?:|$)"
    return re.compile(marker, re.MULTILINE), phrases, stand_ins
