"""Time hf-multimodal-cached against hf-multimodal on the same tasks, and compare their replies.

    python bench/cached_backend.py DATA --tasks sciclaimeval_val --limit 8
    python bench/cached_backend.py DATA --rows ClimateViz_test.csv --charts 3

With --rows, whole charts' claims are drawn from that file, and DATA's charts and tables stand in
for theirs. Only the time inside the model's generate_until counts.
"""

import argparse
import csv
import random
import shutil
import tempfile
import time
from collections import defaultdict
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from lm_eval import simple_evaluate
from lm_eval.api.registry import get_model
from lm_eval.tasks import TaskManager

from lm_eval_claimtasks.devices import best_device

ID = "classification_id"
Row = dict[str, str]


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path: Path, rows: list[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def draw_charts(rows: list[Row], count: int, seed: int) -> list[list[Row]]:
    """The ratio follows the claims a chart, so take the draw whose mean is nearest the file's."""
    charts = defaultdict(list)
    for row in rows:
        charts[row[ID]].append(row)
    mean = len(rows) / len(charts)
    generator = random.Random(seed)
    draws = [generator.sample(list(charts.values()), count) for _ in range(200)]
    drawn = min(draws, key=lambda draw: abs(sum(map(len, draw)) / count - mean))
    sizes = [len(chart) for chart in drawn]
    print(f"Claims a chart: {sizes}, mean {sum(sizes) / count:.2f}; in the file, {mean:.2f}")
    return drawn


def write_sample(charts: list[list[Row]], stand_ins: Path, folder: Path, seed: int) -> None:
    pictures = {path.stem: path for path in (stand_ins / "charts").rglob("*")}
    tables = [row for row in read_rows(stand_ins / "tables.csv") if row[ID] in pictures]
    if len(tables) < len(charts):
        raise SystemExit(f"{stand_ins} has only {len(tables)} charts with a table, named by id")
    (folder / "charts").mkdir(parents=True)
    renamed = []
    for chart, table in zip(charts, random.Random(seed).sample(tables, len(charts)), strict=True):
        picture = pictures[table[ID]]
        shutil.copyfile(picture, folder / "charts" / (chart[0][ID] + picture.suffix))
        renamed.append({ID: chart[0][ID], "table": table["table"]})
    write_rows(folder / "tables.csv", renamed)
    write_rows(folder / "ClimateViz_test.csv", [row for chart in charts for row in chart])


def run(
    name: str, tasks: str, batch_size: int, data: Path, arguments: Any
) -> tuple[float, list[str]]:
    lm = get_model(name)(
        arguments.model, dtype=arguments.dtype, device=str(best_device()), batch_size=batch_size
    )
    for weight in lm.model.parameters():
        weight.sum()  # Weights are read from disk on first use, which is start-up.
    generate_until, seconds = lm.generate_until, []

    def timed(*args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        replies = generate_until(*args, **kwargs)
        seconds.append(time.perf_counter() - start)
        return replies

    lm.generate_until = timed
    samples = simple_evaluate(
        lm,
        tasks=tasks.split(","),
        task_manager=TaskManager(include_defaults=False, metadata={"claimtasks_data": str(data)}),
        apply_chat_template=True,
        limit=arguments.limit,
        gen_kwargs=arguments.gen_kwargs,
    )["samples"]
    return sum(seconds), [each["resps"][0][0] for task in sorted(samples) for each in samples[task]]


def compare(data: Path, arguments: Any) -> None:
    @cache
    def stock(task: str, batch_size: int) -> tuple[float, list[str]]:
        """Stock shares nothing between tasks, so each is timed once and the times are added."""
        return run("hf-multimodal", task, batch_size, data, arguments)

    print(f"{arguments.dtype} on {best_device()}, {torch.get_num_threads()} threads")
    # A process's first request also pays for imports, kernel set-up and fresh memory.
    warm_up = argparse.Namespace(**vars(arguments) | {"limit": 1, "gen_kwargs": "max_gen_toks=2"})
    run("hf-multimodal-cached", arguments.tasks[0], 1, data, warm_up)
    for tasks in arguments.tasks:
        cached, ours = run("hf-multimodal-cached", tasks, 1, data, arguments)
        print(
            f"{tasks}: {len(ours)} requests, {len(set(ours))} distinct replies, "
            f"{sum(map(len, ours)) / len(ours):.0f} characters on average\n"
            f"  hf-multimodal-cached: {cached:.1f} s",
            flush=True,
        )
        for size in arguments.batch_sizes:
            times, replies = zip(
                *(stock(task, size) for task in sorted(tasks.split(","))), strict=True
            )
            differing = sum(one != other for one, other in zip(ours, chain(*replies), strict=True))
            print(
                f"  hf-multimodal at batch size {size}: {sum(times):.1f} s, "
                f"{sum(times) / cached:.2f}x as long, {differing} replies differ",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--tasks", nargs="+", default=["climateviz_ct", "climateviz_ct,climateviz_ctt"]
    )
    parser.add_argument("--rows", type=Path)
    parser.add_argument("--charts", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=int)
    parser.add_argument("--gen-kwargs", help="as lm_eval's --gen_kwargs")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 4], help="for stock")
    arguments = parser.parse_args()
    if not arguments.rows:
        compare(arguments.data, arguments)
        return
    charts = draw_charts(read_rows(arguments.rows), arguments.charts, arguments.seed)
    with tempfile.TemporaryDirectory() as folder:
        write_sample(
            charts, arguments.data / "climateviz", Path(folder) / "climateviz", arguments.seed
        )
        compare(Path(folder), arguments)


if __name__ == "__main__":
    main()
