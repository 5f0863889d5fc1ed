"""Load DePlot and keep its batch full of charts, on whichever device has room."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import torch
import transformers
from more_itertools import chunked
from torchvision.transforms.functional import pil_to_tensor

from lm_eval_claimtasks.core.errors import ClaimTasksError, first_few
from lm_eval_claimtasks.engines import devices, memory
from lm_eval_claimtasks.engines.batching import keep_full
from lm_eval_claimtasks.engines.deplot_batch import ChartBatch, TableTokens, bytes_per_chart
from lm_eval_claimtasks.files.images import Picture

HEADER = "Generate underlying data table of the figure below:"
# The processor's own font is a download from another hub repository.
FONT = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"

_MOST_CHARTS = 64


class DePlot:
    def __init__(self, name: str) -> None:
        try:
            self._load(name)
        except Exception as error:  # The hub, the tokenizer and the weights have their own types.
            cause = str(error).strip().partition("\n")[0]
            raise ClaimTasksError(
                f"The DePlot model {name!r} could not be loaded: {cause}\n"
                "Check the name and the connection, or name a folder that holds the model."
            ) from error

    def _load(self, name: str) -> None:
        if (kind := transformers.AutoConfig.from_pretrained(name).model_type) != "pix2struct":
            raise ValueError(f"it is a {kind} model, not a Pix2Struct one")
        self._processor = transformers.Pix2StructProcessor.from_pretrained(name)
        self._model, report = transformers.Pix2StructForConditionalGeneration.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {first_few(sorted(report['missing_keys']))}")

    def read(
        self, pictures: Sequence[Picture], batch_size: int | None, max_tokens: int
    ) -> Iterator[tuple[int, str, bool]]:
        max_patches = self._processor.image_processor.max_patches

        def first_size() -> int:
            each = bytes_per_chart(self._model, max_patches, max_tokens)
            fitting = max(1, min(memory.bytes_for_batch(self._model) // each, _MOST_CHARTS))
            return min(batch_size or fitting, len(pictures))

        def decode(unread: dict[int, Picture], size: int) -> Iterator[tuple[int, TableTokens]]:
            charts = zip(unread, self._prepared(list(unread.values()), size), strict=True)
            return keep_full(ChartBatch(self._model, size, max_patches, max_tokens), charts, size)

        pending = dict(enumerate(pictures))
        tables = memory.on_best_device("DePlot", self._model, decode, pending, first_size)
        for index, (tokens, cut) in tables:
            yield index, self._processor.decode(tokens, skip_special_tokens=True), cut

    def _prepared(self, pictures: Sequence[Picture], ahead: int) -> Iterator[torch.Tensor]:
        with ThreadPoolExecutor(devices.THREADS) as threads:
            for some in chunked(pictures, ahead):
                yield from threads.map(self._patches, some)

    def _patches(self, picture: Picture) -> torch.Tensor:
        """The chart under DePlot's instruction, less the padding that would need a mask."""
        images = self._processor.image_processor
        headed = images.render_header(pil_to_tensor(picture.open()), HEADER, font_path=str(FONT))
        inputs = images(headed, is_vqa=False, return_tensors="pt")
        patches: torch.Tensor = inputs["flattened_patches"][inputs["attention_mask"].bool()]
        return patches
