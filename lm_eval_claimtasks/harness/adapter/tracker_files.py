"""The names of the files that lm_eval's `EvaluationTracker` writes under `--output_path`."""

from pathlib import Path
from typing import Any

LONGEST_TIME_STAMP = "0000-00-00T00-00-00.000000"


class TrackerFiles:
    def __init__(self, tracker: Any) -> None:
        self._tracker = tracker
        path = Path(tracker.output_path)
        if path.suffix == ".json":
            self.folder, self._results_name = path.parent, path.stem
        else:
            self.folder = path / str(tracker.general_config_tracker.model_name_sanitized)
            self._results_name = "results"

    @classmethod
    def of(cls, tracker: Any) -> "TrackerFiles | None":
        return cls(tracker) if tracker and tracker.output_path else None

    @property
    def time_stamp(self) -> str | None:
        """None until the tracker starts to write the results."""
        stamp: str | None = vars(self._tracker).get("date_id")
        return stamp

    def results(self, time_stamp: str) -> Path:
        return self.folder / f"{self._results_name}_{time_stamp}.json"

    def samples(self, task: str, time_stamp: str) -> Path:
        return self.folder / f"samples_{task}_{time_stamp}.jsonl"
