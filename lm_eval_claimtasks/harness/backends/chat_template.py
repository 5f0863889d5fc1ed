"""A local model's chat template: its arguments, and the turns that it takes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from jinja2 import TemplateError

from lm_eval_claimtasks.core.attributes import overridden
from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse

Turns = list[dict[str, Any]]

_SYSTEM_PROBE = "SystemTurnProbe"


def template_source(lm: Any, tokenizer: Any) -> str:
    """Empty if the model has no template that we can see."""
    for holder in (getattr(lm, "processor", None), tokenizer):
        if source := getattr(holder, "chat_template", None):
            return str(source)
    return ""


def template_arguments(lm: Any, model_args: Mapping[str, Any]) -> dict[str, Any]:
    arguments = dict(getattr(lm, "chat_template_args", None) or {})
    thinking = model_args.get("enable_thinking", getattr(lm, "enable_thinking", None))
    if thinking is not None:
        arguments["enable_thinking"] = thinking
    return arguments


def refuse_unread_arguments(arguments: Mapping[str, Any], source: str, chat: bool) -> None:
    refuse(
        (name for name in arguments if not chat or name not in source),
        "Arguments in --model_args that the model's chat template does not read",
        "Take them out." if chat else "Add --apply_chat_template, or take them out.",
    )


@contextmanager
def passing_arguments(lm: Any, arguments: Mapping[str, Any]) -> Iterator[None]:
    """The harness's image backends accept arguments for the chat template, and drop them."""
    processor = getattr(lm, "processor", None)
    if processor is None or not arguments:
        yield
        return
    apply = partial(processor.apply_chat_template, **arguments)
    with overridden(processor, "apply_chat_template", apply):
        yield


def render(lm: Any, turns: Turns, add_generation_prompt: bool) -> Any:
    copies = [dict(turn) for turn in turns]  # The image backends rewrite the turns in place.
    try:
        return lm.apply_chat_template(copies, add_generation_prompt=add_generation_prompt)
    except TemplateError as error:
        roles = ", ".join(turn["role"] for turn in turns)
        raise ClaimTasksError(
            f"The model's chat template refuses a conversation with these turns: {roles}. "
            f"It says: {error}. If it takes only one turn, give --fewshot_as_multiturn false "
            "and set claimtasks_follow_up to false."
        ) from None


def keeps_system_turn(lm: Any) -> bool:
    """Some templates raise an error, and some drop the turn. `hf` and `vllm` drop it for them."""
    turns = [{"role": "system", "content": _SYSTEM_PROBE}, {"role": "user", "content": "Hello"}]
    try:
        return _SYSTEM_PROBE in str(lm.apply_chat_template(turns))
    except TemplateError:
        return False
