"""Time table extraction against `generate`, in float32: as DePlot's card calls it, and batched.

python bench/deplot_tables.py DATA/climateviz/charts --charts 4
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

import torch

from lm_eval_claimtasks.benchmarks.climateviz.chart_reading import MODEL, extract_tables
from lm_eval_claimtasks.engines.devices import best_device
from lm_eval_claimtasks.files.images import Picture

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))
from model_card import model_card_tables


def our_tables(pictures: list[Picture], model: str, max_tokens: int) -> list[tuple[str, bool]]:
    found = sorted(extract_tables(pictures, model, max_tokens=max_tokens))
    return [(table, cut) for _, table, cut in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--charts", type=int, default=4)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--max-tokens", type=int, default=512)
    parser.add_argument("--skip-card", action="store_true", help="leave out the slowest baseline")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 4], help="for generate")
    arguments = parser.parse_args()

    suffixes = (".png", ".jpg", ".jpeg")
    paths = sorted(path for path in arguments.folder.rglob("*") if path.suffix.lower() in suffixes)
    pictures = [Picture.check(path) for path in paths[: arguments.charts]]
    if not pictures:
        parser.error(f"no charts in {arguments.folder}")
    ways = {
        "model card": model_card_tables,
        "claimtasks": our_tables,
    }
    for size in arguments.batch_sizes:
        # DePlot's configuration turns the key-value cache off, and its card leaves it so.
        cached = partial(model_card_tables, batch_size=size, use_cache=True)
        ways[f"use_cache=True, batch size {size}"] = cached
    if arguments.skip_card:
        del ways["model card"]

    # The download is charged to no one; each way loads the model itself.
    our_tables(pictures[:1], arguments.model, 1)
    print(f"{len(pictures)} charts on {best_device()}, {torch.get_num_threads()} threads")
    seconds, tables = {}, {}
    for way, run in ways.items():
        start = time.perf_counter()
        tables[way] = run(pictures, arguments.model, arguments.max_tokens)
        seconds[way] = time.perf_counter() - start
        print(f"{way}: {seconds[way]:.1f} s", flush=True)
    ours, our_seconds = tables.pop("claimtasks"), seconds["claimtasks"]
    print(f"{sum(cut for _, cut in ours)} tables were cut off")
    for way, theirs in tables.items():
        equal = sum(one == other for one, other in zip(ours, theirs, strict=True))
        print(
            f"{way}: {seconds[way] / our_seconds:.1f}x as long, {equal} of {len(ours)} tables equal"
        )
    sys.exit(any(theirs != ours for theirs in tables.values()))


if __name__ == "__main__":
    main()
