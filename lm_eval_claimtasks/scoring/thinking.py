"""The part of a reply that is the model's answer rather than its thinking."""

import re

MAX_REPLY_CHARS = 4_000_000

_NAME = r"(?:\w{1,8}:)?(?:think|thinking|thought|reasoning)"
_OPENING_TAG = rf"""
    <{_NAME}> | \[think\] | ◁think▷ | <\|(?:begin_of|start)_{_NAME}\|>
    | <\|channel\|>analysis | <\|channel>thought  # gpt-oss and Gemma
"""
_CLOSING_TAG = rf"""
    </{_NAME}> | \[/think\] | ◁/think▷ | <\|end(?:_of)?_{_NAME}\|>
    | <\|channel\|>final | <channel\|>
"""
# Papers about language models speak of these tags, and so do replies about those papers.
_MID_SENTENCE = r"""(?: (?<=[^.!?\s]\ ) | (?<=\ [`"'(]) | (?<=\*\*) )"""
_MENTIONED_TAG = rf"""
    [<\[]/?{_NAME}[>\]] (?=\W?\ (?:tag|token|block|marker|section)s?\b)
    | {_MID_SENTENCE} [<\[]{_NAME}[>\]] (?:[^<\[]{{0,8}}[<\[]/{_NAME}[>\]])?
    | {_MID_SENTENCE} </{_NAME}> (?=[`"'.,)]|\ (?-i:from|in|to|is|and)\ )
"""
_TAG = re.compile(
    rf"(?=[<\[◁])(?:(?P<mention>{_MENTIONED_TAG})|(?P<opens>{_OPENING_TAG})|{_CLOSING_TAG})",
    re.IGNORECASE | re.VERBOSE,
)
_SELF_TALK = re.compile(
    r"""
    \A\W*(?:thought\s|analysis(?-i:[A-Z]))  # A channel's name, without its special tokens
    | \A\W*(?:(?:ok|okay|alright|so),|we\ need|let's\ see|thinking)
    | \b(?:got\ it|hmm|wait[,.]|the\ user\ (?:want|ask|is\ ask)|let\ me\ (?:re|double|think))
    | \bi\ need\ to | \bi(?:\ should|\ must|'ll|'d)\ (?:answer|output|write|end|put)
    """,
    re.IGNORECASE | re.VERBOSE,
)


def drop_thinking(reply: str, cut_off: bool = False) -> str:
    """Remove every thinking block. A reply past `MAX_REPLY_CHARS` has no answer.

    A chat template may open the block itself. So all before a lone closing tag is thinking, and so
    is a cut-off reply with no such tag, if it talks to itself.
    """
    if len(reply) > MAX_REPLY_CHARS:
        return ""
    reply = reply.replace("assistantfinal", "</think>")  # gpt-oss, without its special tokens.
    kept, start, opened = [], 0, None
    for tag in _TAG.finditer(reply):
        if tag.lastgroup is None:
            kept.append(reply[start : opened or start])
            start, opened = tag.end(), None
        elif tag["opens"] and opened is None:
            opened = tag.start()
    answer = "\n".join([*kept, reply[start:opened]])
    return "" if cut_off and not kept and _SELF_TALK.search(answer) else answer
