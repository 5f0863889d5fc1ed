"""Time hf-multimodal-cached against hf-multimodal on the same tasks, and compare their replies.

    python bench/cached_backend.py DATA --tasks sciclaimeval_val --limit 8
    python bench/cached_backend.py DATA --rows ClimateViz_test.csv --charts 3
    python bench/cached_backend.py DATA --model random-8b --dtype bfloat16 --batch-sizes 128 256
    python bench/cached_backend.py DATA --model random-gemma4 --shrink 8 --costs 3

With --rows, whole charts' claims are drawn from that file, and DATA's charts and tables stand in
for theirs. Both backends answer the same requests with the same weights, and only that is timed.
Stock is given its images already decoded, and may sort all requests by length.
"""

import argparse
import csv
import random
import shutil
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import random_model
import torch
from lm_eval import simple_evaluate
from lm_eval.models.hf_vlms import HFMultimodalLM
from lm_eval.tasks import TaskManager

from lm_eval_claimtasks.engines.devices import best_device
from lm_eval_claimtasks.harness.backends.cached.model import CachedMultimodalLM

ID = "classification_id"
_MARK = "FIRST-TURN"
_QUESTION = "State your verdict on the claim as one word: support, refute or NEI."
CsvRow = dict[str, str]


def read_rows(path: Path) -> list[CsvRow]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path: Path, rows: list[CsvRow]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def draw_charts(rows: list[CsvRow], count: int, seed: int) -> list[list[CsvRow]]:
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


def write_sample(charts: list[list[CsvRow]], stand_ins: Path, folder: Path, seed: int) -> None:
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


def load(name: str, dtype: str, shrink: int, folder: Path) -> Any:
    device = str(best_device())
    if name in random_model.SHAPES:
        model = random_model.build(name, str(folder), device, dtype, shrink)
        return CachedMultimodalLM(model, device=device)
    lm = CachedMultimodalLM(name, dtype=dtype, device=device)
    for weight in lm.model.parameters():
        weight.sum()  # Weights are read from disk on first use, which is start-up.
    return lm


def requests_of(lm: Any, data: Path, tasks: str, limit: int | None, gen_kwargs: str | None) -> Any:
    """What `lm_eval` would ask of the model."""
    with patch.object(lm, "answer", side_effect=InterruptedError) as asked:
        with suppress(InterruptedError):
            metadata = {"claimtasks_data": str(data)}
            simple_evaluate(
                lm,
                tasks=tasks.split(","),
                task_manager=TaskManager(include_defaults=False, metadata=metadata),
                apply_chat_template=True,
                limit=limit,
                gen_kwargs=gen_kwargs,
            )
        return asked.call_args.args[0]


def time_cached(lm: Any, requests: list[Any]) -> tuple[float, list[Any]]:
    replies = {}
    start = time.perf_counter()
    lm.answer(requests, replies.__setitem__)
    return time.perf_counter() - start, [replies[index] for index in range(len(requests))]


def time_stock(lm: Any, requests: list[Any], batch_size: int) -> tuple[float, list[str]]:
    plain = []
    for request in requests:
        context, options, *extras = request.args
        unseeded = {name: value for name, value in options.items() if name != "seed"}
        images = [{"visual": each["visual"]} for each in extras]
        plain.append(replace(request, arguments=(context, unseeded, *images)))
    with patch.object(lm, "batch_size_per_gpu", batch_size):
        start = time.perf_counter()
        texts = HFMultimodalLM.generate_until(lm, plain, disable_tqdm=True)
        return time.perf_counter() - start, texts


@contextmanager
def ending_by_chance(lm: Any, odds: int | None) -> Any:
    """Random weights never end a reply. The low bits of the hidden state serve as dice."""

    def end_some(_head: Any, inputs: Any, logits: torch.Tensor) -> None:
        dice = inputs[0].contiguous().view(torch.uint8).sum(-1)
        logits[..., lm.eot_token_id] = torch.where(dice % odds == 0, 1e4, -1e4)

    if not odds:
        yield
        return
    ends = patch.object(lm.model.generation_config, "eos_token_id", lm.eot_token_id)
    with ends, lm.model.get_output_embeddings().register_forward_hook(end_some):
        yield


def compare(lm: Any, requests: list[Any], batch_sizes: list[int]) -> None:
    cached, ours = time_cached(lm, requests)
    count, written = len(ours), [reply.usage.completion_tokens for reply in ours]
    print(
        f"{count} requests of {sum(reply.usage.prompt_tokens for reply in ours) / count:.0f} "
        f"tokens; replies of {min(written)} to {max(written)}, mean {sum(written) / count:.0f}"
        f"\n  hf-multimodal-cached: {cached:.2f} s, {1000 * cached / count:.1f} ms each",
        flush=True,
    )
    for size in batch_sizes:
        try:
            stock, texts = time_stock(lm, requests, size)
        except torch.OutOfMemoryError:
            print(f"  hf-multimodal at batch size {size}: out of memory")
            continue
        differing = sum(reply.text != text for reply, text in zip(ours, texts, strict=True))
        print(
            f"  hf-multimodal at batch size {size}: {stock:.2f} s, {1000 * stock / count:.1f} ms "
            f"each, {stock / cached:.2f}x as long, {differing} replies differ",
            flush=True,
        )


def time_with_follow_ups(lm: Any, requests: list[Any]) -> float:
    """Each reply gets the usual question, and one word in answer."""
    followed = set()

    def finished(index: int, reply: Any) -> Any:
        if index in followed:
            return None
        followed.add(index)
        first = requests[index]
        chat = [("user", _MARK), ("assistant", reply.text), ("user", _QUESTION)]
        turns = lm.apply_chat_template([{"role": role, "content": text} for role, text in chat])
        opening = lm.apply_chat_template([{"role": "user", "content": _MARK}])
        prompt = first.prompt.removesuffix(opening.partition(_MARK)[2]) + turns.partition(_MARK)[2]
        return first.followed_by(prompt, replace(first.decoding, limit=3))

    start = time.perf_counter()
    lm.answer(requests, finished)
    return time.perf_counter() - start


def compare_costs(lm: Any, requests: list[Any], rounds: int) -> None:
    """The fastest of several rounds, in which the three kinds of run take turns."""
    with_logprobs = [replace(r, decoding=replace(r.decoding, logprobs=True)) for r in requests]
    plain, logprobs, follow_ups = [], [], []
    for _ in range(rounds):
        plain.append(time_cached(lm, requests)[0])
        logprobs.append(time_cached(lm, with_logprobs)[0])
        follow_ups.append(time_with_follow_ups(lm, requests))
    print(
        f"  plain: {min(plain):.2f} s; with logprobs {min(logprobs) / min(plain):.3f}x as long, "
        f"with follow-ups {min(follow_ups) / min(plain):.2f}x",
        flush=True,
    )


def warm_up(lm: Any, requests: list[Any]) -> None:
    """A process's first requests also pay for imports, kernel set-up and fresh memory."""
    on_gpu = lm.device.type != "cpu"
    short = [
        replace(each, arguments=(each.args[0], each.args[1] | {"max_gen_toks": 2}, *each.args[2:]))
        for each in requests[: 64 if on_gpu else 1]
    ]
    time_cached(lm, short)
    if on_gpu or isinstance(lm.pretrained, torch.nn.Module):  # Real weights take too long on a CPU.
        time_stock(lm, short, len(short))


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
    parser.add_argument(
        "--uneven", type=int, metavar="N", help="end a reply at each token with a chance of 1 in N"
    )
    parser.add_argument(
        "--model",
        default="HuggingFaceTB/SmolVLM-256M-Instruct",
        help=f"or a real shape with random weights: {', '.join(random_model.SHAPES)}",
    )
    parser.add_argument("--shrink", type=int, default=1, help="divides a random model's sizes")
    parser.add_argument(
        "--costs",
        type=int,
        default=0,
        metavar="ROUNDS",
        help="also time the cached backend with logprobs, and with a follow-up to every reply",
    )
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--batch-sizes", type=int, nargs="*", default=[1, 4], help="for stock")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = arguments.data
        if arguments.rows:
            charts = draw_charts(read_rows(arguments.rows), arguments.charts, arguments.seed)
            data = Path(scratch) / "data"
            write_sample(charts, arguments.data / "climateviz", data / "climateviz", arguments.seed)
        lm = load(arguments.model, arguments.dtype, arguments.shrink, Path(scratch) / "model")
        print(f"{arguments.dtype} on {lm.device}, {torch.get_num_threads()} threads")
        for tasks in arguments.tasks:
            requests = requests_of(lm, data, tasks, arguments.limit, arguments.gen_kwargs)
            if tasks == arguments.tasks[0]:
                warm_up(lm, requests)
            print(tasks, end=": ")
            with ending_by_chance(lm, arguments.uneven):
                compare(lm, requests, arguments.batch_sizes)
                if arguments.costs:
                    compare_costs(lm, requests, arguments.costs)


if __name__ == "__main__":
    main()
