"""What lm_eval's API backends send when the pack does not write the request."""

from typing import Any, NamedTuple


class StockSettings(NamedTuple):
    temperature: float
    seed: int


def stock_greedy_settings(lm: Any) -> StockSettings | None:
    """What it sends when asked for temperature 0. None if `lm` is not an API backend."""
    from lm_eval.models.api_models import TemplateAPI  # It imports aiohttp, which is slow.

    if not isinstance(lm, TemplateAPI):
        return None
    payload = lm._create_payload(
        [{"role": "user", "content": ""}],
        generate=True,
        gen_kwargs={"until": [], "temperature": 0.0},
    )
    return StockSettings(payload.get("temperature", 0), lm._seed)
