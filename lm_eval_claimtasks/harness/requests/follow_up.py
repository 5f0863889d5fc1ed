"""The second turn, in which a model whose reply left doubt states its verdict."""

from collections.abc import Mapping, Sequence

from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.scoring.thinking import drop_thinking

Chat = Sequence[Mapping[str, str]]


def follow_up_question(answers: Answers) -> str:
    """It neither challenges the reply nor hints at a label, since either makes models flip."""
    *others, last = answers.labels
    subject = "choice" if answers.is_choice else "verdict"
    # "One word" would count against a label of several.
    has_phrases = any(" " in label for label in answers.labels)
    form = "with the label alone" if has_phrases else "in one word"
    return f"What is your {subject}: {', '.join(others)} or {last}?\nAnswer {form}."


def as_assistant_turn(reply: Reply) -> str:
    """Without its thinking, as chat templates show earlier turns. APIs refuse an empty turn."""
    candidates = drop_thinking(reply.text), reply.text, reply.reasoning or ""
    return next((text.strip() for text in candidates if text.strip()), "(no reply)")


def continued_chat(chat: Chat, said: str, question: str) -> Chat:
    """A chat that ends with an assistant's turn holds the task's `gen_prefix` there."""
    *earlier, last = chat
    if last["role"] == "assistant":
        chat, said = earlier, f"{last['content']} {said}"
    return [*chat, {"role": "assistant", "content": said}, {"role": "user", "content": question}]


def continued_text(prompt: str, said: str, question: str, claim: str) -> str:
    """For a base model. The claim is repeated, as such a model often goes on to invent others."""
    return f"{prompt}{said}\n\n{question}\nClaim: {claim}\nAnswer:"
