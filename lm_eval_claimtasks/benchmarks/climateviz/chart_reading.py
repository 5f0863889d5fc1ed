"""Read each chart's data table with DePlot."""

from collections.abc import Iterator, Sequence

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.images import Picture

MODEL = "google/deplot"


def extract_tables(
    pictures: Sequence[Picture],
    model: str = MODEL,
    batch_size: int | None = None,
    max_tokens: int = 512,
) -> Iterator[tuple[int, str, bool]]:
    """Each chart's index, raw table and whether `max_tokens` cut it, in the order they finish.

    `batch_size` is how many charts are decoded at once; by default, what memory allows.
    """
    for name, value in (("batch size", batch_size), ("token limit", max_tokens)):
        if value is not None and value < 1:
            raise ClaimTasksError(f"The {name} must be 1 or more, not {value}.")
    if not pictures:
        return iter(())
    try:
        from lm_eval_claimtasks.engines.deplot import DePlot
    except ImportError as error:
        raise ClaimTasksError(
            f"DePlot needs torch and transformers ({error}). "
            "Install them: pip install 'lm-eval-claimtasks[hf]'."
        ) from None
    return DePlot(model).read(pictures, batch_size, max_tokens)
