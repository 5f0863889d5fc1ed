"""The work of `claimtasks generate`, `tables` and `graphs`. Each returns its exit status."""

from pathlib import Path

from tqdm import tqdm

from lm_eval_claimtasks.benchmarks.claimsynth import generate as generator
from lm_eval_claimtasks.benchmarks.climateviz.extraction import add_tables, pending_tables
from lm_eval_claimtasks.benchmarks.climateviz.graphs import pending_graphs
from lm_eval_claimtasks.benchmarks.climateviz.library import Library
from lm_eval_claimtasks.core.errors import first_few
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.files.disk import require_writable


def generate(folder: Path, charts: int | None, seed: int) -> int:
    generator.generate(folder, generator.DEFAULT_CHARTS if charts is None else charts, seed)
    print(f"Generated data is in {folder}. To use it, set CLAIMTASKS_DATA to that folder.")
    return 0


def tables(options: Options, model: str, batch_size: int | None, max_tokens: int) -> int:
    library = Library(options.data_folder)
    if not (charts := pending_tables(library)):
        print(f"Every chart has a table in {library.tables_file}.")
        return 0
    extracting = add_tables(library, charts, model, batch_size, max_tokens)
    results = list(tqdm(extracting, total=len(charts), unit="chart"))
    empty = [result.chart.id for result in results if result.empty]
    print(f"Added {len(results) - len(empty):,} tables to {library.tables_file}.")
    if cut_off := [result.chart.id for result in results if result.cut_off]:
        print(f"{len(cut_off):,} stop at --max-tokens {max_tokens}: {first_few(cut_off)}")
    if empty:
        print(f"{model} gave no table for {len(empty):,} charts: {first_few(empty)}")
    return int(bool(empty))


def graphs(
    options: Options, model: str, model_args: str, gen_kwargs: str, batch: int, device: str | None
) -> int:
    library = Library(options.data_folder)
    if not (jobs := pending_graphs(library)):
        print(f"Every chart has a graph in {library.graphs_folder}.")
        return 0
    require_writable(jobs[0].path)
    from lm_eval_claimtasks.harness.commands.graph_builder import build_graphs, open_model

    backend = open_model(model, model_args, batch, device)
    building = tqdm(build_graphs(jobs, backend, gen_kwargs, batch), total=len(jobs), unit="chart")
    failed = [job.chart.id for job, saved in building if not saved]
    print(
        f"Wrote {len(jobs) - len(failed):,} graphs, model-labelled by {backend.model_name}, "
        f"to {library.graphs_folder}."
    )
    if failed:
        print(
            f"{len(failed):,} charts got a cut-off or unreadable reply: {first_few(failed)}. "
            "Run it again with a larger --gen_kwargs max_gen_toks=N, or with another model."
        )
    return int(bool(failed))
