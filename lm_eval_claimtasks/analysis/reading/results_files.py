"""Runs from what `lm_eval --output_path --log_samples` wrote, in any format so far."""

from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.analysis.reading.runs import Run
from lm_eval_claimtasks.analysis.reading.samples import SamplesFile, changed_scores, label_scores
from lm_eval_claimtasks.core.asked import OUTPUT_FORMAT
from lm_eval_claimtasks.core.claims import Split
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.core.options import PREFIX, Options
from lm_eval_claimtasks.files.disk import read_json
from lm_eval_claimtasks.tasks.spec import TaskSpec

_UNCHECKED = (
    "The older version that made it did not check its prompt or its evidence, so it is not "
    "vouched for as official. It has no finish reasons or token counts."
)
_DECODING_CHOICES = ("temperature", "top_p", "top_k", "reasoning_effort")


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


def signature_parts(signature: str) -> dict[str, str]:
    return dict(part.split(":", 1) for part in signature.split("|") if ":" in part)


def _read_run(path: Path, task: str, results: Mapping[str, Any], filter_name: str | None) -> Run:
    metadata = results["configs"][task]["metadata"]
    ours, remarks = metadata["claimtasks"], []
    if ours["format"] > OUTPUT_FORMAT:
        raise ClaimTasksError(f"{path} is from a newer lm-eval-claimtasks. Upgrade to read it.")
    if ours["format"] == 1:
        ours, remarks = _from_format_1(task, results), [_UNCHECKED]
    spec = TaskSpec.from_recorded(task, ours)
    file = path.with_name(f"samples_{task}_{path.stem.rpartition('_')[2]}.jsonl")
    if not file.exists():
        raise ClaimTasksError(f"{file} is missing. Run lm_eval with --log_samples.")
    logged = SamplesFile.read(file, spec, filter_name)
    expected, found = results["n-samples"][task]["effective"], len(logged.logged_predictions)
    if not found == len(logged.samples) == expected:
        raise ClaimTasksError(
            f"{file} has {len(logged.samples):,} lines for {found:,} claims, and the run had "
            f"{expected:,}. It is cut off or was edited."
        )
    run = Run(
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
        signature=metadata["signature"],
        board=ours["board"],
        own_options=Options.from_metadata(
            {key: value for key, value in metadata.items() if key.startswith(PREFIX)}
        ),
    )
    before = {m: results["results"][task].get(f"{m},{logged.filter}") for m in spec.metrics}
    changed = changed_scores(before, label_scores(spec, run.tally))
    return replace(run, remarks=[*changed, *logged.remarks, *remarks])


def _from_format_1(task: str, results: Mapping[str, Any]) -> dict[str, Any]:
    config = results["configs"][task]
    ours, signed = (
        config["metadata"]["claimtasks"],
        signature_parts(config["metadata"]["signature"]),
    )
    shots, asked = results["n-shot"].get(task), config.get("generation_kwargs") or {}
    decoding = [f"{key} {asked[key]}" for key in _DECODING_CHOICES if asked.get(key)]
    counts, notes = results["n-samples"][task], ours["notes"]
    if not ours["release"]:  # It counted the user's own rows against the official split's.
        own = Split((), counts["original"], None).describe(counts["effective"])
        notes = [own[0] if note.startswith("partial: ") else note for note in notes]
    return {
        **ours,
        "official": False,
        "notes": [*notes, "older run, not checked"],
        "size": counts["original"],
        "choices": [*([f"{shots}-shot"] if shots else []), *decoding],
        "board": fingerprint([signed["data"], signed["prompt"]]),
    }
