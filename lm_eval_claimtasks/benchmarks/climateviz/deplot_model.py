"""Load DePlot and keep its batch full of charts, on whichever device has room."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib
import torch
import transformers
from torchvision.transforms.functional import pil_to_tensor

from lm_eval_claimtasks import devices
from lm_eval_claimtasks.benchmarks.climateviz.deplot_batch import Batch, bytes_per_chart
from lm_eval_claimtasks.errors import ClaimTasksError, first_few
from lm_eval_claimtasks.files.images import Picture

HEADER = "Generate underlying data table of the figure below:"
# The processor's own font is a download from another hub repository.
FONT = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"

_CPU_BATCH_BYTES = 3 * 2**30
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
        devices.use_onednn(self._model)

    def read(
        self, pictures: Sequence[Picture], batch_size: int | None, max_tokens: int
    ) -> Iterator[tuple[int, str, bool]]:
        """When the GPU runs out of memory, go on with half the batch, and at last on the CPU."""
        unread = dict(enumerate(pictures))
        device, size = devices.best_device(), batch_size
        while unread:
            try:
                self._model.to(device)
                size = min(size or self._charts_that_fit(device, max_tokens), len(unread))
                for index, tokens, cut in self._decode(dict(unread), size, max_tokens):
                    del unread[index]
                    yield index, self._processor.decode(tokens, skip_special_tokens=True), cut
            except RuntimeError as error:
                if device == devices.CPU or not devices.is_out_of_memory(error):
                    raise
                size = (size or 0) // 2
            devices.free_gpu_memory(device)
            if size == 0:
                warnings.warn("The GPU has no room for DePlot; using the CPU.", stacklevel=1)
                device, size = devices.CPU, batch_size

    def _charts_that_fit(self, device: torch.device, max_tokens: int) -> int:
        # Only CUDA says how much is free; other accelerators tend to share main memory.
        room = torch.cuda.mem_get_info()[0] // 2 if device.type == "cuda" else _CPU_BATCH_BYTES
        each = bytes_per_chart(self._model, self._processor.image_processor.max_patches, max_tokens)
        return max(1, min(room // each, _MOST_CHARTS))

    def _decode(
        self, pictures: dict[int, Picture], size: int, max_tokens: int
    ) -> Iterator[tuple[int, list[int], bool]]:
        batch = Batch(self._model, size, self._processor.image_processor.max_patches, max_tokens)
        for index, picture in pictures.items():
            batch.add(index, self._patches(picture))
            while len(batch) == size:
                yield from batch.step()
        while len(batch):
            yield from batch.step()

    def _patches(self, picture: Picture) -> torch.Tensor:
        """The chart under DePlot's instruction, less the padding that would need a mask."""
        images = self._processor.image_processor
        headed = images.render_header(pil_to_tensor(picture.open()), HEADER, font_path=str(FONT))
        inputs = images(headed, is_vqa=False, return_tensors="pt")
        patches: torch.Tensor = inputs["flattened_patches"][inputs["attention_mask"].bool()]
        return patches
