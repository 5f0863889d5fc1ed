"""An answer for `ChatServer` that caches and bills prompts as OpenAI does from GPT-5.6 on."""

import threading

from chat_server import completion

FEWEST_CACHED_TOKENS = 1024
READ_PRICE, WRITE_PRICE = 0.1, 1.25


class CachingProvider:
    """Only prefixes that end at a breakpoint are cached, and only once their response begins.

    Four characters make a token, and the image has as many more as make `prompt_tokens`.
    """

    def __init__(self, answer, prompt_tokens=1500):
        self._answer, self._prompt_tokens = answer, prompt_tokens
        self._cache, self._lock = set(), threading.Lock()
        self.reads = self.writes = self.tokens = self.cached_tokens = self.written_tokens = 0

    @property
    def bill(self):
        """In the price of one plain prompt token."""
        plain = self.tokens - self.cached_tokens - self.written_tokens
        return plain + READ_PRICE * self.cached_tokens + WRITE_PRICE * self.written_tokens

    def __call__(self, seen):
        marked = self._marked_prefixes(seen)
        cached = max((size for prefix, size in marked.items() if prefix in self._cache), default=0)
        written = max(marked.values(), default=0) - cached
        response = completion(self._answer(seen), usage=(self._prompt_tokens, 1))
        details = {"cached_tokens": cached, "cache_write_tokens": written}
        response.body["usage"]["prompt_tokens_details"] = details
        with self._lock:
            self._cache.update(marked)
            self.reads += bool(cached)
            self.writes += bool(written)
            self.tokens += self._prompt_tokens
            self.cached_tokens += cached
            self.written_tokens += written
        return response

    def _marked_prefixes(self, seen):
        """Each with its length in tokens."""
        parts = []
        for message in seen.messages:
            content = message["content"]
            parts += [{"text": content}] if isinstance(content, str) else content
        is_explicit = seen.settings.get("prompt_cache_options", {}).get("mode") == "explicit"
        marked = {}
        for end, part in enumerate(parts, 1):
            if "prompt_cache_breakpoint" in part or (end == len(parts) and not is_explicit):
                prefix = "".join(p.get("text") or p["image_url"]["url"] for p in parts[:end])
                rest = "".join(p.get("text", "") for p in parts[end:])
                marked[prefix] = self._prompt_tokens - len(rest) // 4
        return {prefix: size for prefix, size in marked.items() if size >= FEWEST_CACHED_TOKENS}
