"""The input bill of climateviz_ctt with and without explicit prompt caching, on a mock provider.

python bench/prompt_caching.py ClimateViz_test.csv FOLDER_OF_PNGS [CLAIMS]

Every prompt has 1,500 tokens. Reads cost a tenth of a plain token, and writes 1.25 times.
"""

import sys
import tempfile
import time
from pathlib import Path

from workload import data_folder, lm_eval_arguments, measure

# isort: split
from caching_provider import CachingProvider
from chat_server import ChatServer

EXPLICIT = "--gen_kwargs", '{"prompt_cache_options": {"mode": "explicit"}}'


def slow_answer(_seen: object) -> str:
    """So that requests which are sent side by side miss the cache, as they do at a provider."""
    time.sleep(0.02)
    return "support"


def main(test_csv: str, pictures: str, claims: str = "2000") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        data_folder(Path(scratch), Path(test_csv), Path(pictures), int(claims))
        for name, more in {"default": (), "explicit": EXPLICIT}.items():
            provider = CachingProvider(slow_answer)
            with ChatServer(provider) as server:
                measure(
                    *lm_eval_arguments(
                        server, scratch, "climateviz_ctt", None, {"num_concurrent": 16}
                    ),
                    *more,
                )
            print(
                f"{name:8}  {provider.reads:6,} reads  {provider.writes:6,} writes  "
                f"{provider.bill / provider.tokens:6.1%} of the plain price"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
