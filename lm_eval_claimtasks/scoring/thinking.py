"""The part of a reply that is the model's answer rather than its thinking."""

import re

MAX_REPLY_CHARS = 4_000_000

_NAME = r"(?:\w{1,8}:)?(?:think|thinking|thought|reasoning)"
_TAG = re.compile(
    rf"""(?=[<\[◁])(?:
      (?P<mention> [<\[]/?{_NAME}[>\]](?=\W?\ (?:tag|token|block|marker|section)s?\b)
      | (?:(?<=[^.!?\s]\ )|(?<=\ [`"'(])|(?<=\*\*))
        (?:[<\[]{_NAME}[>\]](?:[^<\[]{{0,8}}[<\[]/{_NAME}[>\]])?
          | </{_NAME}>(?=[`"'.,)]|\ (?-i:from|in|to|is|and)\ )) )
    | (?P<opens> <{_NAME}> | \[think\] | ◁think▷ | <\|channel(?:\|>analysis|>thought)
      | <\|(?:begin_of|start)_{_NAME}\|> )
    | </{_NAME}> | \[/think\] | ◁/think▷ | <\|channel\|>final | <channel\|>
    | <\|end(?:_of)?_{_NAME}\|> )""",
    re.IGNORECASE | re.VERBOSE,
)
_SELF_TALK = re.compile(
    r"\A\W*(?:thought\s|analysis(?-i:[A-Z])|(?:ok|okay|alright|so),|we need|let's see|thinking)"
    r"|\b(?:got it|hmm|wait[,.]|the user (?:want|ask|is ask)|let me (?:re|double|think))"
    r"|\bi(?: need to|(?: should| must|'ll|'d) (?:answer|output|write|end|put))"
    r"|[a-z] <\w+>[^<]{0,40}</\w+>[^\w\n]{0,4}\w"
    r"|</\w+>(?:\W{0,8}(?:but|however|now|next)\b|[^<]{0,400}\blet(?: me|'s) (?!know))",
    re.IGNORECASE,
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
