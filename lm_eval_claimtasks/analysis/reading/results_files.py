"""Runs from what `lm_eval --output_path --log_samples` wrote, in any format so far."""

from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.analysis.reading.runs import Run
from lm_eval_claimtasks.analysis.reading.samples import SamplesFile
from lm_eval_claimtasks.core.asked import OUTPUT_FORMAT
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import PREFIX, Options
from lm_eval_claimtasks.files.disk import read_json
from lm_eval_claimtasks.harness.format_1.run_outputs import upgraded_metadata
from lm_eval_claimtasks.tasks.spec import TaskSpec


def results_files(folder: Path) -> list[Path]:
    # The harness names a results file `<stem>_<time>.json`.
    if files := sorted(folder.rglob("[!.]*_????-??-??T*.json")):
        return files
    raise ClaimTasksError(f"{folder} holds no results file. Give it to lm_eval as --output_path.")


def read_results(path: Path, tasks: Container[str], filter_name: str | None) -> list[Run]:
    """The pack's tasks in one results file: all of them, unless some are named."""
    results = read_json(path)
    try:
        return [
            _read_run(path, task, results, filter_name)
            for task, config in results["configs"].items()
            if "claimtasks" in (config.get("metadata") or {}) and (not tasks or task in tasks)
        ]
    except (AttributeError, LookupError, TypeError) as error:
        raise ClaimTasksError(f"{path} is not a results file of lm_eval ({error!r}).") from None


def _read_run(path: Path, task: str, results: Mapping[str, Any], filter_name: str | None) -> Run:
    metadata = results["configs"][task]["metadata"]
    if metadata["claimtasks"]["format"] > OUTPUT_FORMAT:
        raise ClaimTasksError(f"{path} is from a newer lm-eval-claimtasks. Upgrade to read it.")
    ours, remarks = upgraded_metadata(task, results)
    spec = TaskSpec.from_recorded(task, ours)
    file = path.with_name(f"samples_{task}_{path.stem.rpartition('_')[2]}.jsonl")
    if not file.exists():
        raise ClaimTasksError(f"{file} is missing. Run lm_eval with --log_samples.")
    logged = SamplesFile.read(file, spec, filter_name)
    expected = results["n-samples"][task]["effective"]
    found = len({sample.record.claim.id for sample in logged.samples})
    if not found == len(logged.samples) == expected:
        raise ClaimTasksError(
            f"{file} has {len(logged.samples):,} lines for {found:,} claims, and the run had "
            f"{expected:,}. It is cut off or was edited."
        )
    return Run(
        model=ours["model"],
        spec=spec,
        source=path,
        samples=logged.samples,
        official=ours["official"],
        release=ours["release"],
        size=ours["size"],
        data_folder=Path(ours["data_folder"]),
        notes=ours["notes"],
        choices=list(dict.fromkeys([*ours["choices"], *logged.choices])),
        remarks=[*logged.remarks, *remarks],
        signature=metadata["signature"],
        board=ours["board"],
        own_options=Options.from_metadata(
            {key: value for key, value in metadata.items() if key.startswith(PREFIX)}
        ),
    )
