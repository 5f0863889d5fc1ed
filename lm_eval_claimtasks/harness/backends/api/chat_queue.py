"""Requests as chat messages, with each image encoded once and a little ahead of its use."""

import base64
import json
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, Self

from lm_eval.models.api_models import JsonChatStr

from lm_eval_claimtasks.core.claims import IMAGE
from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.harness.requests.markup import restore_placeholders
from lm_eval_claimtasks.harness.requests.request import Request

Messages = list[dict[str, Any]]

_REQUESTS_AHEAD = 8


class ChatQueue:
    """For several threads to take from. It holds only the images of the next few requests."""

    def __init__(self, requests: Sequence[Request]) -> None:
        self._requests = requests
        self._next = 0
        self._taking = threading.Lock()
        self._encoders = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
        most_images = max((len(request.pictures) for request in requests), default=0)
        room = most_images + 2 * _REQUESTS_AHEAD
        self._encoding = lru_cache(room)(lambda each: self._encoders.submit(_image_part, each))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._encoders.shutdown(wait=False, cancel_futures=True)

    def take(self) -> tuple[Request, Messages | None] | None:
        with self._taking:
            upcoming = self._requests[self._next : self._next + _REQUESTS_AHEAD]
            self._next += 1
            images = [list(map(self._encoding, request.pictures)) for request in upcoming]
        if not upcoming:
            return None
        return upcoming[0], _messages(upcoming[0], (image.result() for image in images[0]))


def _image_part(picture: Picture) -> dict[str, Any]:
    media_type, content = picture.encode()
    url = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
    return {"type": "image_url", "image_url": {"url": url, "detail": "auto"}}


def _messages(request: Request, images: Iterator[dict[str, Any]]) -> Messages | None:
    """The chat, with each image where its placeholder stood. None for a plain prompt."""
    if not isinstance(request.prompt, JsonChatStr):
        return None
    messages: Messages = json.loads(request.prompt.prompt)
    for message in messages:
        texts = message["content"].split(IMAGE) if request.pictures else [message["content"]]
        parts = []
        for index, text in enumerate(map(restore_placeholders, texts)):
            parts += [next(images)] if index else []
            parts += [{"type": "text", "text": text}] if text else []
        message["content"] = parts if len(texts) > 1 else restore_placeholders(texts[0])
    return messages
