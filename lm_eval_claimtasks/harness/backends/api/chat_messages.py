"""A request as the messages of a chat API."""

import base64
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from lm_eval.models.api_models import JsonChatStr

from lm_eval_claimtasks.core.claims import IMAGE
from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.harness.requests.markup import restore_placeholders
from lm_eval_claimtasks.harness.requests.request import Request

Messages = list[dict[str, Any]]
Piece = str | Picture
"""A line of text with its line end, or an image."""


def data_url(picture: Picture) -> str:
    media_type, content = picture.encode()
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def turns_in_pieces(request: Request) -> Iterator[tuple[dict[str, Any], list[Piece]]]:
    """Each message, and its content with each image where its placeholder stood."""
    pictures = iter(request.pictures)
    for message in json.loads(request.prompt.prompt):
        texts = message["content"].split(IMAGE) if request.pictures else [message["content"]]
        pieces: list[Piece] = []
        for index, text in enumerate(texts):
            if index:
                pieces.append(next(pictures))
            pieces += restore_placeholders(text).splitlines(keepends=True)
        yield message, pieces


def chat_messages(
    request: Request, urls: Mapping[Picture, str], breakpoints: Collection[int] = ()
) -> Messages | None:
    """None for a plain prompt. `breakpoints` are the numbers of the pieces that end a prefix."""
    if not isinstance(request.prompt, JsonChatStr):
        return None
    detail = request.decoding.other.get("detail", "auto")
    messages, number = [], 0
    for message, pieces in turns_in_pieces(request):
        parts: list[dict[str, Any]] = []
        for piece in pieces:
            if isinstance(piece, Picture):
                image = {"url": urls[piece], "detail": detail}
                parts.append({"type": "image_url", "image_url": image})
            elif parts and _is_plain_text(parts[-1]):
                parts[-1]["text"] += piece
            else:
                parts.append({"type": "text", "text": piece})
            if number in breakpoints:
                parts[-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
            number += 1
        if all(_is_plain_text(part) for part in parts):  # Not every server takes a list.
            messages.append(message | {"content": "".join(part["text"] for part in parts)})
        else:
            messages.append(message | {"content": parts})
    return messages


def _is_plain_text(part: Mapping[str, Any]) -> bool:
    return part["type"] == "text" and "prompt_cache_breakpoint" not in part
