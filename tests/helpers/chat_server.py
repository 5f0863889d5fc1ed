"""An OpenAI-style chat server on loopback that records what it is sent."""

import base64
import hashlib
import json
import math
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    """One request, with `<img>` in the text where each image stood."""

    turns: list
    images: list
    settings: dict
    key: str | None = None
    messages: list | None = None
    """As they were sent, with each image's digest in place of its data."""

    @property
    def text(self):
        return "\n".join(text for _, text in self.turns)

    @property
    def claim(self):
        """The last one that was asked about, without any later turns."""
        asked = [text for _, text in self.turns if "Claim: " in text] or [self.text]
        return asked[-1].rpartition("Claim: ")[2]


@dataclass
class Raw:
    """A response other than a plain reply. A body of bytes is sent as it is."""

    body: object
    status: int = 200
    headers: tuple = ()


def completion(content, finish_reason="stop", usage=None, **more):
    message = {"role": "assistant", "content": content, **more}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    counts = usage and dict(zip(("prompt_tokens", "completion_tokens"), usage, strict=True))
    return Raw({"choices": [choice], "usage": counts})


def with_logprobs(text, shares=None):
    """A reply of one token. `shares` are the probabilities of the alternatives to it."""
    top = [{"token": token, "logprob": math.log(p)} for token, p in (shares or {text: 1}).items()]
    (chosen,) = (each for each in top if each["token"] == text)
    response = completion(text)
    response.body["choices"][0]["logprobs"] = {"content": [chosen | {"top_logprobs": top}]}
    return response


def event_stream(*chunks):
    events = [json.dumps(chunk, ensure_ascii=False) for chunk in chunks]
    return Raw("".join(f"data: {event}\r\n\r\n" for event in [*events, "[DONE]"]).encode())


def digest(content):
    return hashlib.sha256(content).hexdigest()


class Loopback:
    """Serves `handle(handler)` until closed."""

    def __init__(self, port=0):
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                status, headers, body = outer.handle(self)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **dict(headers)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(body)

            do_POST = do_HEAD = do_GET

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, *_):  # Tests cut connections on purpose.
                pass

        self._server = Server(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class ChatServer(Loopback):
    def __init__(self, answer=lambda seen: "support", keep=digest, port=0):
        """`keep` turns an image's bytes into what is recorded of it.

        As vLLM does, it lists its model with the path in `weights`. With None there, it has no
        list. Responses name `served_model`, if that is set. `pages` holds other bodies for GET.
        """
        self.answer, self.keep, self.seen = answer, keep, []
        self.weights, self.served_model, self.pages = "/weights/mock", None, {}
        super().__init__(port)

    def model_args(self, **more):
        given = {"model": "mock", "base_url": f"{self.url}/v1/chat/completions", **more}
        return ",".join(f"{name}={value}" for name, value in given.items())

    def get(self, path):
        pages = dict(self.pages)
        if self.weights:
            entry = {"id": "mock", "owned_by": "vllm", "created": time.time(), "root": self.weights}
            pages.setdefault("/v1/models", {"object": "list", "data": [entry]})
        if path not in pages:
            return 404, (), b""
        return 200, [("Content-Type", "application/json")], json.dumps(pages[path]).encode()

    def handle(self, handler):
        if handler.command == "GET":
            return self.get(handler.path.partition("?")[0])
        payload = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        seen = Seen([], [], payload, handler.headers["Authorization"], payload.pop("messages"))
        for message in seen.messages:
            content = message["content"]
            parts = [{"text": content}] if isinstance(content, str) else content
            seen.turns.append((message["role"], "".join(p.get("text", "<img>") for p in parts)))
            for image in [part["image_url"] for part in parts if "image_url" in part]:
                content = base64.b64decode(image["url"].partition(",")[2])
                seen.images.append(self.keep(content))
                image["url"] = digest(content)
        self.seen.append(seen)
        reply = self.answer(seen)
        raw = reply if isinstance(reply, Raw) else completion(reply)
        headers = [("Content-Type", "application/json"), *raw.headers]
        body = raw.body
        if self.served_model and isinstance(body, dict):
            body = {"model": self.served_model, **body}
        return raw.status, headers, body if isinstance(body, bytes) else json.dumps(body).encode()
