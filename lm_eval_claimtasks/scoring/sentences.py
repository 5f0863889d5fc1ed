"""What one sentence of plain text says of the claim.

It gives a label only if all of it fits one strict pattern. A looser pattern finds what it says
against a label, so that unforeseen wording costs a label rather than changing one.
"""

import re

from lm_eval_claimtasks.scoring.plain_text import ANSWER, WORD

SO = r"(?:so|therefore|thus|hence|consequently|overall|in (?:conclusion|summary)|which means)"
OWN = r"(?:(?:here is|the|my|final|overall|correct|corrected|revised|fact.checking) ){0,3}"

_LONGEST_VERDICT = 1_500
_CLAIM = r"(?:(?:the|this|that) )?(?:(?:given|provided|overall|original|entire|whole) )?claim"
_EVIDENCE = (
    r"(?:the|this|these) (?:results|numbers|(?:(?!first|second|other|left|right)[a-z]+ ){0,2}"
    r"(?:evidence|data|information|analysis|chart|table|figure|graph|plot|image|document))"
    r"(?: provided| given| above| shown| presented)?"
)
_SOURCE = rf"(?:by|in|from|given|based on|according to|looking at) {_EVIDENCE}"
_FIRMLY = r"(?:(?:clearly|fully|directly|strongly|well|indeed|therefore|thus|best) )?"
_IS = rf"(?:is|(?:should|would|must|can) be|appears to be):? {_FIRMLY}(?:considered |\w+ed as )?"
_HEADING = rf"{OWN}(?:{ANSWER}|conclusion|result|output|response|assistant|solution|one word)"
_REASON_BEFORE = (
    rf"(?!for |regarding |if |assum).*?(?:\b{SO}[,:]?|;) "
    rf"|(?:{SO},? |{_HEADING}: )?(?:since|because|as(?! far| for| to)|given that) .*?[,:] "
)
_OPENING = (
    rf"yes|clearly|only|{_HEADING}:|{_SOURCE}|{_EVIDENCE} (?:shows|indicates|proves) that"
    r"|it is clear that|(?:we|i) (?:can |would )?(?:conclude|find|say)(?: that)?"
)
_SUBJECT = (
    rf"(?P<bare>)(?=NAME)|{_CLAIM} {_IS}|(?:there is|{_EVIDENCE}) (?=NAME)"
    rf"|(?:(?:this|{_EVIDENCE}(?: {_SOURCE})?) {_FIRMLY})?(?={WORD} {_CLAIM})"
)
_REASON_AFTER = (
    r"(?:,? (?:because|since|as|due to|which shows)\b|[:;]| [(-]|, with(?!.*(?:except|caveat)))"
    r"(?!\W*(?:but|only|(?:in )?PART|part\w+|mostly|for|on|regarding|maybe|or|if|when|unless"
    r"|assuming|far|long|to|of|no\W*$|none|not|(?:al)?though|however|except|actually|at least"
    rf"|is(?! my)|means|{WORD}|\d+)\b)\W*+.+"
)
_VERDICT = re.compile(
    rf"(?P<lead>(?:{_REASON_BEFORE})?(?:(?:{_OPENING}),? ){{0,2}}?)"
    rf"(?P<heading>{_HEADING}(?: \(options\))? ?[:-] ?|{OWN}(?:{ANSWER}|correct \w+) {_IS})?"
    rf"\W*?(?:{_SUBJECT})\[?(?:NAME|SAID)(?P<label>\d+)"
    rf"(?P<rest>(?: {_CLAIM})?(?:,? {_SOURCE}){{0,2}}(?: to (?!some|an? |the |with)[^,;P]*+)?"
    rf"(?:[ ,(]+(?:(?:not|rather than|while) )?NAME\d+(?: does not)?)?(?:{_REASON_AFTER})?)[^\w?:]*"
)
_RESTATEMENT = re.compile(
    r"claim that (?:(?!\b(?:but|because|only|so|if|unless|(?:al)?though|except|yet|however)\b)"
    rf"[^A-Z;?]){{1,400}}?(?= (?:is|can|appears)(?: [a-z]+){{0,3}} {WORD}|$)"
)
_CLAUSE = re.compile(rf"(?=[;(]|, and |,? (?:but|(?:al)?though|because|since|{SO})\b)")
_CONDITION = re.compile(
    r"\b(?:(?<!even )if(?! (?:i|we|you) (?:look|read|compare|check)\b)|unless|assuming|at first"
    r"|in that case|for the claim to|for example|(?:may|might|could) be|maybe|perhaps|initially)\b"
    r"|^\W*(?:but )?(?:had|were|should the|otherwise)\b"
    r"|\b(?:not(?: answer| say)?|like|such as|format is) ANS"
)
_WOULD = re.compile(r" would (?!(?:\S+ ){4}.{0,400}ANS)")
_POLITE = re.compile(rf"\W*(?:{SO},? )?(?:{OWN}{ANSWER}|i) would ")
_ASIDE = re.compile(
    r"\W*$|[^A-Z]*NUMBER[^A-Z]*$|(?!.*ANS NAME).{0,80}?(?:let me know|hope this|word\W+options)"
    rf"|(?>.*ANS)\W*+(?:and|tags?\b.*|NUMBER\S*|options|(?:your )?{OWN}answer(?: here)?)?"
    r"(?:\W*+$| ?- )"
)
_ASSERTION = re.compile(
    r"\bclaim(?: (?:is|was|can?|does|should|must|appears|seems|as):?(?: [a-z]+){0,4})?"
    rf" {WORD}\b(?! (?:only|for|about|on|regarding|that|in that)\b)"
    rf"|{WORD} (?:{_CLAIM}|it\b|to |this\W*$)"
    rf"|(?:\b(?:it|this|that|{ANSWER})(?: [a-z]+){{0,3}} {WORD}|{_EVIDENCE} {WORD}"
    r"|(?:^|[^a-z\d ]|\b(?:say|said|go with|for|to|be|choose|pick)) ?NAME\d+)(?: instead)?\W*$"
    r"|NAME\d+(?: [a-z]+){1,3} (?:right|correct|better|best|SAID0)"
)
_NEGATION = re.compile(
    r"\b(?:not(?! only)|no(?! doubt)|never|nothing|neither|nor|rather than|instead of"
    r"|far from|partially|partly|almost|mostly|poorly|weakly)\b"
)


def asserted(sentence: str) -> str:
    """Without suppositions, echoes of the instruction, asides and the claim's own words."""

    def supposed(clause: str) -> object:
        if _WOULD.search(clause):
            return conditional or not _POLITE.match(clause)
        return not clause.islower() and _CONDITION.search(clause)

    if not sentence.islower() or " would " in sentence:
        sentence = _RESTATEMENT.sub("claim", sentence.removesuffix(" ANS"))
        conditional = _CONDITION.search(sentence)
        sentence = "".join(clause for clause in _CLAUSE.split(sentence) if not supposed(clause))
    return "" if _ASIDE.match(sentence) else sentence


def plain_verdict(sentence: str) -> re.Match[str] | None:
    hopeless = sentence.islower() or len(sentence) > _LONGEST_VERDICT
    return None if hopeless else _VERDICT.fullmatch(sentence)


def denies(sentence: str, label: str) -> bool:
    """Whether it gives another label, or negates this one."""
    for clause in re.split(rf"[,;(]| - |\b(?:and|but|which|because|since|{SO})\b", sentence):
        if not clause.islower() and (found := _ASSERTION.search(clause)):
            is_this_label = re.findall(r"[A-Z](\d+)", found[0])[0] == label
            if is_this_label == bool(_NEGATION.search(clause, 0, found.end())):
                return True
    return False
