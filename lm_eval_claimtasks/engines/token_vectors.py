"""A text encoder cut off at BERTScore's layer: texts in, one unit vector a token out."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from bert_score.utils import model2layers, sent_encode
from numpy.typing import NDArray

from lm_eval_claimtasks.core.errors import ClaimTasksError, first_few
from lm_eval_claimtasks.engines import devices, memory

Tokens = tuple[int, ...]
Vectors = NDArray[np.float32]

_OPTION = "claimtasks_bertscore_model"
# bert-score lists these publishers' models under the names that they had before they moved.
_MOVED_TO = ("FacebookAI", "google-bert", "google-t5", "distilbert", "albert", "xlnet")
_CPU_BATCH_TOKENS = 512
_GPU_BATCH_TOKENS = 8192


@cache
def load_encoder(model: str) -> "Encoder":
    """`model` is `NAME` or `NAME:LAYER`. It is loaded once in a process, into main memory."""
    name, layer = _name_and_layer(model)
    try:
        return Encoder(name, layer)
    except Exception as error:  # The hub, the tokenizer and the weights each have their own types.
        cause = str(error).strip().partition("\n")[0]
        raise ClaimTasksError(
            f"The BERTScore model {name!r} could not be loaded: {cause}\nCheck the name and the "
            f"connection, or set {_OPTION} to another model or to a local folder, as PATH:LAYER."
        ) from error


def _name_and_layer(model: str) -> tuple[str, int]:
    name, _, layer = model.rpartition(":")
    if name and layer.isdecimal():
        return str(Path(name).expanduser()) if name.startswith("~") else name, int(layer)
    publisher, _, short_name = model.partition("/")
    listed = short_name if publisher in _MOVED_TO else model
    if listed not in model2layers:
        raise ClaimTasksError(
            f"bert-score does not know which layer of {model!r} to use. "
            f"Set {_OPTION} to NAME:LAYER or PATH:LAYER, as in 'roberta-large:17'."
        )
    return model, model2layers[listed]


class Encoder:
    def __init__(self, name: str, layer: int) -> None:
        config = transformers.AutoConfig.from_pretrained(name)
        if layer > config.num_hidden_layers:
            raise ValueError(f"it has {config.num_hidden_layers} layers, so no layer {layer}")
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        if len(self._tokenizer) <= len(self._tokenizer.all_special_ids):
            raise ValueError("its tokenizer's files are missing")
        if self._tokenizer.model_max_length > 1_000_000:
            # The tokenizer states no limit. RoBERTa's positions start at 2.
            self._tokenizer.model_max_length = getattr(config, "max_position_embeddings", 514) - 2
        self.unscored_ids = [self._tokenizer.cls_token_id, self._tokenizer.sep_token_id]
        self._model = _load_layers(name, layer)
        list(self._embed({0: self.tokenize("a trial run")}, _CPU_BATCH_TOKENS))

    def tokenize(self, text: str) -> Tokens:
        return tuple(sent_encode(self._tokenizer, text))

    def release_gpu(self) -> None:
        memory.release_gpu(self._model)

    def embed(self, texts: Sequence[Tokens]) -> list[Vectors]:
        """On the GPU, if there is one with room. The model stays there until `release_gpu`."""

        def batch_tokens() -> int:
            return _CPU_BATCH_TOKENS if self._model.device == devices.CPU else _GPU_BATCH_TOKENS

        pending = dict(enumerate(texts))
        found = dict(
            memory.on_best_device("BERTScore", self._model, self._embed, pending, batch_tokens)
        )
        return [found[number] for number in range(len(texts))]

    def _embed(self, texts: dict[int, Tokens], batch_tokens: int) -> Iterator[tuple[int, Vectors]]:
        pad, device = self._tokenizer.pad_token_id or 0, self._model.device
        for numbers in _batches(texts, batch_tokens):
            batch = [texts[number] for number in numbers]
            longest = len(batch[0])
            ids = [text + (pad,) * (longest - len(text)) for text in batch]
            mask = [[1] * len(text) + [0] * (longest - len(text)) for text in batch]
            with devices.full_precision():
                states = self._model(
                    torch.tensor(ids, device=device),
                    attention_mask=torch.tensor(mask, device=device),
                )[0]
                rows = torch.nn.functional.normalize(states, dim=-1).cpu().numpy()
            for number, row in zip(numbers, rows, strict=True):
                yield number, row[: len(texts[number])]


def _batches(texts: dict[int, Tokens], batch_tokens: int) -> Iterator[list[int]]:
    """Longest first. A batch ends when it is full, or when padding costs more than a new one."""
    batch: list[int] = []
    padding = 0
    for number, text in sorted(texts.items(), key=lambda item: -len(item[1])):
        longest = len(texts[batch[0]]) if batch else 0
        padding += max(0, longest - len(text))
        if longest * len(batch) >= batch_tokens or padding > batch_tokens // 32:
            yield batch
            batch, padding = [], 0
        batch.append(number)
    if batch:
        yield batch


def _load_layers(name: str, layer: int) -> Any:
    # bert-score's own loader reads all layers, and takes any path with "t5" in it for a T5.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # It would list each weight of the unused layers.
    try:
        model, report = transformers.AutoModel.from_pretrained(
            name, num_hidden_layers=layer, dtype=torch.float32, output_loading_info=True
        )
    finally:
        transformers.logging.set_verbosity(verbosity)
    unused = ("pooler.", "decoder.")
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
        raise ValueError(f"its weights lack {first_few(missing)}")
    return (model.get_encoder() if model.config.is_encoder_decoder else model).eval()
