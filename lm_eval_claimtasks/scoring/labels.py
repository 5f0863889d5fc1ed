"""The label in a reply: the last explicit answer, else a clear verdict in prose, else none."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from lm_eval_claimtasks.answers import Answers, Meaning
from lm_eval_claimtasks.scoring.phrases import bare_meaning, meanings, settle
from lm_eval_claimtasks.scoring.thinking import drop_thinking

_ANSWER_CHARS = 400
_SUPPOSITION_CHARS = 24

_DECORATION = re.compile(r"\\(?:text\w{0,2}|math\w{2})\b|[*`$\\\u200b\u2060]")
_ANSWER_WORD = r"(?:answer|label|verdict|classification|decision|prediction)"
_MARKER = re.compile(
    rf"""(?P<tag> <ans(?:wer)?> | \bboxed\ ?\{{ | <\|begin\ of\ box\|> )
    | (?P<heading> (?:^[\#>\ -]{{0,8}}(?:fact.checking\ )?|\bfinal\ ){_ANSWER_WORD}\ ?(?::|$) )
    | \b{_ANSWER_WORD}["']?\ ?(?::|=|-\ )
    | (?P<loose> \b{_ANSWER_WORD}\ (?:is|(?:would|should|will)\ be)\b:?
               | "(?:result|output|response|conclusion)"\ ?: )""",
    re.VERBOSE | re.MULTILINE,
)
_TAG_END = re.compile(r"</|<ans|<\||\}")
_PLACEHOLDER = re.compile(
    r"\W*(?:and|tags?\b.*|(?:your )?(?:final )?(?:answer|label)(?: here)?)?\W*"
)
_LIST_NUMBER = re.compile(r"^\d{1,2}[.)] (?=\w)", re.MULTILINE)
_TURN = re.compile(r"\b(?:however|but|wait|yet)\b")
_SENTENCE_END = re.compile(r"\n|(?<=[.!?]) ")
_LEAD_END = re.compile(r"[,:;(]| - | because | since | as ")
_JSON_FIELD = re.compile(r'"[\w ]{1,40}" ?: ?(?:"[^"\n]{0,400}"?|\[[^\]]{0,400}\]?)')
_QUOTATION = re.compile(r'"[^"\n]{30,600}"')
_TRIPLET_LINE = re.compile(r"^[-\d. ]{0,6}\((?:[^,\n]{1,200},){2}[^\n]{1,400}$", re.MULTILINE)
_INVENTED_EXAMPLE = re.compile(r"\n(?:claim|caption): ")
_CONCLUDING = re.compile(
    r"\b(?:therefore|thus|hence|overall|consequently|conclu\w+|in summary|actually)\b|^\W*so\b"
)
_NUMBERED = {"1": Meaning.FIRST, "first": Meaning.FIRST, "2": Meaning.SECOND}
_NUMBERED["second"] = Meaning.SECOND
_TYPOGRAPHY = str.maketrans("_’“”：。–—", ' \'"":.--')

_cached_meanings = lru_cache(maxsize=1024)(meanings)  # Models that loop repeat their sentences.


def parse_label(reply: str, answers: Answers, cut_off: bool = False) -> str | None:
    choosing = Meaning.FIRST in answers.meanings
    text = _own_answer(_normalise(drop_thinking(reply)), choosing)
    return answers.meanings.get(_meaning(text, choosing))


def ends_mid_sentence(reply: str) -> bool:
    return reply.rstrip()[-1:] not in (".", "!", "?", ">", ")", "*", "`", "")


def _normalise(reply: str) -> str:
    text = _DECORATION.sub("", reply.lower().translate(_TYPOGRAPHY))
    text = text.replace("can't", "can not").replace("cannot", "can not").replace("n't", " not")
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))


def _own_answer(text: str, choosing: bool) -> str:
    """A base model answers and then invents more examples, whose answers are not for our claim."""
    first_line = text.partition("\n")[0]
    if _INVENTED_EXAMPLE.search(text) and _bare(_MARKER.sub("", first_line), choosing):
        return first_line
    return text


def _meaning(text: str, choosing: bool) -> Meaning:
    for marker in reversed(list(_MARKER.finditer(text))):
        span = _answer_span(text, marker)
        if (marker["tag"] and _PLACEHOLDER.fullmatch(span)) or _is_supposition(text, marker):
            continue
        if answer := _answer(span, choosing, bool(marker["loose"])):
            # A label alone on the last line is a later answer still.
            *earlier, last = text[marker.end() :].strip().split("\n")
            overruled = len(earlier) > 1 and not _bare(earlier[-1], choosing)
            return (overruled and _bare(last, choosing)) or answer
        if marker["tag"]:
            return Meaning.UNCLEAR
        if marker["heading"]:  # It withdraws what came before, and what follows may yet answer.
            return _unmarked(text[marker.end() :], choosing)
    return _numbered(text, choosing) or _unmarked(text, choosing)


def _answer_span(text: str, marker: re.Match[str]) -> str:
    span = text[marker.end() : marker.end() + _ANSWER_CHARS].lstrip()
    if marker["tag"]:
        return _TAG_END.split(span, maxsplit=1)[0].replace("\n", " ")
    line = span.partition("\n")[0]
    quoted = re.match(r"""["']([^"']*)["'](?: ?\}|, ?["']|,?$)""", line)
    return quoted[1] if quoted else line


def _is_supposition(text: str, marker: re.Match[str]) -> bool:
    before = text[max(0, marker.start() - _SUPPOSITION_CHARS) : marker.start()]
    return bool(marker["loose"]) and any(word in before for word in ("if the", "whether", "unless"))


@lru_cache(maxsize=1024)
def _answer(span: str, choosing: bool, label_only: bool) -> Meaning | None:
    """`label_only` is for markers that also occur in prose: "the answer is supported by row 3"."""
    if bare := _numbered(span, choosing) or _bare(span, choosing):
        return bare
    sentence = _SENTENCE_END.split(span, maxsplit=1)[0]
    if (lead := _lead(sentence, choosing)) or label_only:
        return lead
    said = meanings(sentence, choosing=choosing, is_answer=True)
    return settle(said) if said else None


def _numbered(text: str, choosing: bool) -> Meaning | None:
    return _NUMBERED.get(text.strip(" .{[(\"')]")) if choosing else None


def _bare(text: str, choosing: bool) -> Meaning | None:
    meaning = bare_meaning(text)
    return meaning if (meaning in (Meaning.FIRST, Meaning.SECOND)) == choosing else None


def _lead(sentence: str, choosing: bool) -> Meaning | None:
    """A label that opens a sentence and is then explained, as in "Refuted: the peak is 14"."""
    head, *rest = _LEAD_END.split(sentence, maxsplit=3)
    lead = _bare(head, choosing)
    rivals = (_bare(re.sub(r"^\W*(?:or|and) ", "", part), choosing) for part in rest)
    lists_options = (
        any(rival not in (None, lead) for rival in rivals) or " or " in "".join(rest[:1])[:24]
    )
    return None if lists_options or sentence.endswith(("?", ":")) else lead


def _unmarked(text: str, choosing: bool) -> Meaning:
    prose = _QUOTATION.sub("", _TRIPLET_LINE.sub("", _JSON_FIELD.sub("", text)))
    sentences = [s for s in map(str.strip, _SENTENCE_END.split(_LIST_NUMBER.sub("", prose))) if s]
    if not sentences:
        return Meaning.UNCLEAR
    alone = [None if s.endswith(":") else _bare(s, choosing) for s in sentences]
    if any(a and b and a is not b for a, b in pairwise(alone)):
        return Meaning.UNCLEAR  # The list of options, repeated.
    # In a choice, "image 1" on its own line is as often a heading as an answer.
    if label := alone[-1] or ((not choosing or len(set(alone) - {None}) == 1) and alone[0]):
        return label
    leads = {lead for sentence in set(sentences) if (lead := _lead(sentence, choosing))}
    if len(leads) > 1:  # Each option in turn, with what it would mean.
        sentences = [sentence for sentence in sentences if not _lead(sentence, choosing)]
    elif _lead(sentences[0], choosing) and not (choosing and ":" in sentences[0]):
        return leads.pop()
    return _in_prose(sentences, choosing, cut_off=ends_mid_sentence(text))


def _in_prose(sentences: list[str], choosing: bool, cut_off: bool) -> Meaning:
    verdicts = list(_statements(sentences, choosing))
    if not verdicts:
        return Meaning.UNCLEAR
    conclusions = [i for i, (at, _) in enumerate(verdicts) if _CONCLUDING.search(sentences[at])]
    if conclusions:
        verdicts = verdicts[conclusions[-1] :]
    if cut_off and (later := sentences[verdicts[-1][0] + 1 :]):
        is_a_step = verdicts[0][0] > 0 and not conclusions
        if is_a_step or any(map(_TURN.search, later)):
            return Meaning.UNCLEAR  # Reasoning that never reached its end.
    return settle(meaning for _, said in verdicts for meaning in said)


def _statements(sentences: list[str], choosing: bool) -> Iterator[tuple[int, set[Meaning]]]:
    for index, sentence in enumerate(sentences):
        heading = sentence.endswith(":") and sentence.count(" ") < 4
        if not heading and (said := _cached_meanings(sentence, choosing=choosing, is_answer=False)):
            yield index, said
