"""The private parts of transformers' processors."""

from typing import Any


def predicted_image_tokens(processor: Any, size: tuple[int, int], /, **options: Any) -> int:
    """The patch tokens for an image of this width and height, without processing one.

    It is 0 for a processor that cannot say. The tags around the patches are never included.
    """
    if not hasattr(processor, "_get_num_multimodal_tokens"):
        return 0
    width, height = size
    counts = processor._get_num_multimodal_tokens([(height, width)], **options)
    return int(counts.num_image_tokens[0])
