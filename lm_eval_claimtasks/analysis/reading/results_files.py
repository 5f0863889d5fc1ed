"""Runs from the results that `lm_eval` wrote, or that were saved from `simple_evaluate`."""

import re
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.analysis.reading.runs import Run
from lm_eval_claimtasks.analysis.reading.samples import MAX_SAMPLES_BYTES, SamplesFile
from lm_eval_claimtasks.core.asked import OUTPUT_FORMAT
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import PREFIX, Options
from lm_eval_claimtasks.files.disk import parse_json, read_text
from lm_eval_claimtasks.harness.format_1.run_outputs import upgraded_metadata
from lm_eval_claimtasks.tasks.spec import TaskSpec


def results_files(path: Path) -> list[Path]:
    """The file itself, or those in a folder. Empty for a file of another kind."""
    if not path.is_dir():
        return [path] if _is_results_file(path) else []
    # The harness names a results file `<stem>_<time>.json`. Users name their own as they like.
    files = sorted(path.rglob("[!.]*_????-??-??T*.json"))
    if files := files or sorted(filter(_is_results_file, path.glob("[!.]*.json"))):
        return files
    raise ClaimTasksError(f"{path} holds no results file. Give it to lm_eval as --output_path.")


def _is_results_file(path: Path) -> bool:
    text = read_text(path, MAX_SAMPLES_BYTES)
    return bool(re.match(r"\s*\{", text) and re.search(r'"(results|configs)"\s*:\s*\{', text))


def read_results(path: Path, tasks: Container[str], filter_name: str | None) -> list[Run]:
    """The pack's tasks in one results file: all of them, unless some are named."""
    results = parse_json(read_text(path, MAX_SAMPLES_BYTES), path)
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
    spec = TaskSpec.from_recorded(task, ours, results["configs"][task].get("dataset_kwargs"))
    if inside := results.get("samples", {}).get(task):
        lines = ((f"{task} sample {count}", line) for count, line in enumerate(inside, 1))
        file, logged = path, SamplesFile.of(lines, path, spec, filter_name)
    else:
        file = _samples_beside(path, task)
        logged = SamplesFile.read(file, spec, filter_name)
    expected = results["n-samples"][task]["effective"]
    found = len({sample.record.claim.id for sample in logged.samples})
    if not found == len(logged.samples) == expected:
        raise ClaimTasksError(
            f"{file} has {len(logged.samples):,} samples for {found:,} claims, and the run had "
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
        control=logged.control,
        follow_up_question=ours.get("follow_up_question") or "",
        own_options=Options.from_metadata(
            {key: value for key, value in metadata.items() if key.startswith(PREFIX)}
        ),
    )


def _samples_beside(path: Path, task: str) -> Path:
    file = path.with_name(f"samples_{task}_{path.stem.rpartition('_')[2]}.jsonl")
    if not file.exists():
        raise ClaimTasksError(
            f"{path} holds no samples of {task}, and {file.name} is not beside it. Run lm_eval "
            'with --log_samples, or save the results of simple_evaluate with their "samples".'
        )
    return file
