"""The hub, GitHub and a bucket of images, on loopback, serving a data folder's files."""

import hashlib
import json
import time
from urllib.parse import unquote

from chat_server import Loopback

from lm_eval_claimtasks.benchmarks.sciclaimeval.releases import VAL_V1_0
from lm_eval_claimtasks.files import retries, web

PAGE = 40


def blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Mirror(Loopback):
    def __init__(self, folder):
        self.folder, self.older, self.newer = folder, None, None
        self.requests, self.fetched, self.tokens, self.faults = [], [], [], []
        self.masked, self.delays = False, []
        self.alter = lambda name, body: body
        super().__init__()

    def standing_in(self, monkeypatch, home):
        for name in ("HF_ENDPOINT", "CLAIMTASKS_GITHUB_MIRROR"):
            monkeypatch.setenv(name, self.url)
        monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        monkeypatch.setenv("CLAIMTASKS_DATA", str(home / "data"))
        monkeypatch.setenv("HF_TOKEN", "hf_none")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setattr(web, "_given_up", {})
        monkeypatch.setattr(retries, "_noticed", {})
        return self

    def handle(self, handler):
        self.requests.append(handler.path)
        self.tokens.append(handler.headers.get("Authorization"))
        if self.delays:
            time.sleep(self.delays.pop(0))
        if self.faults:
            return self.faults.pop(0)
        path, _, query = handler.path.partition("?")
        parts = unquote(path).split("/")
        if parts[1] == "api":
            return self._page(path, parts[6], int(query.partition("cursor=")[2] or 0))
        if parts[1] == "datasets":
            return self._file(self._hub(parts[5]), parts[5], "/".join(parts[6:]))
        roots = (each for each in self.folder.iterdir() if (each / parts[-1]).is_file())
        return self._file(next(roots, self.folder), parts[3], parts[-1])

    def _hub(self, revision):
        other = self.older if revision == VAL_V1_0.revision else self.newer
        return other or self.folder / "sciclaimeval"

    def _file(self, root, revision, name):
        if not (root / name).is_file():
            return 404, [("X-Error-Message", "Entry not found")], b""
        body = (root / name).read_bytes()
        self.fetched.append((revision, name))
        return 200, [("ETag", f'"{blob_id(body)}"')], self.alter(name, body)

    def _page(self, path, revision, start):
        root = self._hub(revision)
        found = sorted(root.rglob("*"))
        entries = [self._entry(root, each) for each in found[start : start + PAGE]]
        link = f'<{self.url}{path}?cursor={start + PAGE}>; rel="next"'
        headers = [("Link", link)] if start + PAGE < len(found) else []
        return 200, headers, json.dumps(entries).encode()

    def _entry(self, root, path):
        name = path.relative_to(root).as_posix()
        if path.is_dir():
            return {"type": "directory", "path": name, "oid": "0" * 40}
        if path.suffix != ".png":
            return {"type": "file", "path": name, "oid": blob_id(path.read_bytes())}
        digest = "*" * 64 if self.masked else hashlib.sha256(path.read_bytes()).hexdigest()
        return {"type": "file", "path": name, "oid": "1" * 40, "lfs": {"oid": digest}}
