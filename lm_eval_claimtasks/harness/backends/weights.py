"""Tell one local model's weights and tokenizer from another's."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.files.checksums import checksum

# These are known by their size and time, as they were in 0.2.0: most are too large to read.
_MODEL_FILES = (
    *("*.safetensors", "*.bin", "*.pt", "*.pth", "*.gguf", "*.onnx"),
    *("*.model", "*.jinja", "*config.json"),
)
# These are known by their content. 0.2.0 ignored them. They are named one by one, because people
# keep logs and results beside a model.
_SUPPORT_FILES = (
    *("tokenizer.*", "*vocab*.json", "*vocab*.txt", "merges.txt", "added_tokens.json"),
    *("special_tokens_map.json", "tekken.json", "*.tiktoken", "*.spm", "*.codes"),
    *("chat_template.json", "params.json", "*.index.json"),
    *("modeling_*.py", "configuration_*.py", "tokenization_*.py", "*processing_*.py"),
)
# Loading a model, an adapter or a tokenizer fetches at least one of these.
_LOADED_FILES = ("config.json", "adapter_config.json", "tokenizer_config.json", "params.json")
# Files written this close together belong to one save: no run could have come between them.
_SAME_SAVE_SECONDS = 2


class Weights:
    def __init__(
        self, paths: Sequence[object], commits: Sequence[str], marks_in_0_2: Sequence[object]
    ) -> None:
        """
        Args:
            paths: Arguments that may name a folder or a file. Those that do not are ignored.
            commits: One for each part that came from the hub.
            marks_in_0_2: What 0.2.0 put in its digest beside the files, such as a commit.
        """
        self.paths, self.commits, self.marks_in_0_2 = paths, commits, marks_in_0_2

    @cached_property
    def place(self) -> str:
        """A digest that changes when a model file, a tokenizer file or a commit does."""
        support = [(file.name, checksum(file.read_bytes())) for file in self._support_files]
        return f"weights {fingerprint([self._versions, support, self.commits])}"

    @cached_property
    def former_place(self) -> str | None:
        """0.2.0's digest, unless something that it left out may have changed since it was taken."""
        if any(commit not in self.marks_in_0_2 for commit in self.commits):
            return None
        if self.has_newer_support_files():
            return None
        return f"weights {fingerprint([self._versions, *self.marks_in_0_2])}"

    def has_newer_support_files(self) -> bool:
        """The change time shows a file that was copied in with its old modification time."""
        seen = [file.stat() for file in self._model_files]
        ignored = [file.stat() for file in self._support_files]
        modified = max((each.st_mtime for each in seen), default=0) + _SAME_SAVE_SECONDS
        changed = max((each.st_ctime for each in seen), default=0) + _SAME_SAVE_SECONDS
        return any(each.st_mtime > modified or each.st_ctime > changed for each in ignored)

    @cached_property
    def _model_files(self) -> list[Path]:
        return _files(self.paths, _MODEL_FILES)

    @cached_property
    def _support_files(self) -> list[Path]:
        files = dict.fromkeys(_files(self.paths, _SUPPORT_FILES))
        return [file for file in files if file not in self._model_files]

    @cached_property
    def _versions(self) -> list[tuple[str, int, int]]:
        return [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in self._model_files]


def is_on_disk(name: object) -> bool:
    # Unlike `Path.exists`, this does not raise on a name that is too long.
    return isinstance(name, str) and os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111


def cached_commits(name: object, revision: object = None, files: Sequence[str] = ()) -> list[str]:
    """The commit of a hub repository that has just been loaded. Empty for any other name.

    The hub's cache knows what was loaded, offline too. The hub itself may have moved on.
    `files` are other files that the load may have fetched.
    """
    if not isinstance(name, str) or is_on_disk(name):
        return []
    for file in (*files, *_LOADED_FILES):
        try:
            found = try_to_load_from_cache(name, file, revision=str(revision or "main"))
        except HFValidationError:  # It is not a repository's name.
            return []
        if isinstance(found, str):  # .../snapshots/COMMIT/FILE
            return [Path(found).parents[file.count("/")].name]
    return []


def _files(names: Iterable[object], patterns: Sequence[str]) -> list[Path]:
    paths = [Path(str(name)).expanduser() for name in names if is_on_disk(name)]
    candidates = [file for path in paths for file in [*sorted(path.glob("*")), path]]
    return [file for file in candidates if any(map(file.match, patterns)) and file.is_file()]
