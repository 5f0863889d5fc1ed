"""From the labels that a user's data writes to the labels that the prompt offers."""

import difflib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from lm_eval_claimtasks.benchmarks.verdicts import answers_for
from lm_eval_claimtasks.core.answers import Answers, Meaning
from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.core.settings import FROM_DATA, Setting
from lm_eval_claimtasks.tasks.claim_table import cell_text
from lm_eval_claimtasks.tasks.label_spellings import spelling, usual_spellings

SUPPORT, REFUTE, NEI = "support", "refute", "NEI"
_MEANINGS = {SUPPORT: Meaning.SUPPORT, REFUTE: Meaning.REFUTE, NEI: Meaning.NOT_ENOUGH_INFO}

# YAML reads each of these as a boolean, so there is no telling which one was written.
_YAML_BOOLEANS = {True: ("true", "yes", "on"), False: ("false", "no", "off")}


@cache
def answers_for_labels(labels: tuple[str, ...]) -> Answers:
    return answers_for({label: _MEANINGS.get(label) for label in labels})


_TWO, _THREE = answers_for_labels((SUPPORT, REFUTE)), answers_for_labels((SUPPORT, REFUTE, NEI))
SETTINGS = {FROM_DATA: Setting(_THREE), "2class": Setting(_TWO), "3class": Setting(_THREE)}
_USUAL = usual_spellings(_THREE)


@dataclass(frozen=True)
class LabelMap:
    """A YAML's `labels`."""

    mapped: Mapping[str, str | None]
    """The label for each spelling. None leaves its rows out."""

    @classmethod
    def from_yaml(cls, given: Mapping[Any, Any]) -> "LabelMap":
        refuse(_faults(given), "Faults in dataset_kwargs.labels", "See docs/own-claims.md.")
        mapped: dict[str, str | None] = {}
        names = dict(_USUAL)
        for key, value in given.items():
            name = cell_text(value)
            label = None if value is None else names.setdefault(spelling(name), name)
            for word in _key_spellings(key):
                if mapped.setdefault(word, label) != label:
                    raise ClaimTasksError(f"dataset_kwargs.labels: {word!r} has two meanings.")
        if "" in mapped:
            mapped.setdefault("na", mapped[""])  # R's empty cell.
        return cls(mapped)

    def with_classes(self, names: Sequence[str]) -> "LabelMap":
        """For a `ClassLabel` column, in which a class may be mapped by its number or its name."""
        words = [spelling(name) for name in names]
        if not words or any(word.isdigit() for word in words):
            return self  # Where classes have numbers for names, the map's keys are names.
        mapped = dict(self.mapped)
        # `datasets` gives an unlabelled row the number -1, and its cell is read as empty.
        classes = {"-1": "", **{str(number): word for number, word in enumerate(words)}}
        for number, word in classes.items():
            if number in mapped:
                if mapped.setdefault(word, mapped[number]) != mapped[number]:
                    raise ClaimTasksError(
                        f"dataset_kwargs.labels gives the class {number}, {word}, two meanings."
                    )
            elif word in self.spellings:
                mapped[number] = self.spellings[word]  # For predictions.
        return LabelMap(mapped)

    @cached_property
    def own_labels(self) -> list[str]:
        labels = dict.fromkeys(self.mapped.values())
        return [label for label in labels if label and label not in _MEANINGS]

    @cached_property
    def spellings(self) -> dict[str, str | None]:
        """Every spelling that is understood."""
        return {**_USUAL, **{spelling(label): label for label in self.own_labels}, **self.mapped}

    def offered(self, found: Collection[str | None], setting: Setting) -> tuple[str, ...]:
        """The labels for the prompt and the metrics, given those that the rows have."""
        usual = [SUPPORT, REFUTE]
        if self.own_labels:
            usual = [label for label in usual if label in found or label in self.mapped.values()]
        if setting is SETTINGS["3class"] or (NEI in found and NEI in setting.labels):
            usual.append(NEI)
        labels = (*usual, *self.own_labels)
        if len(labels) < 2:
            raise ClaimTasksError(f"The only label is {labels[0]}. Map a second in `labels`.")
        return labels


def _key_spellings(key: object) -> Sequence[str]:
    return _YAML_BOOLEANS[key] if isinstance(key, bool) else [spelling(cell_text(key))]


def _faults(given: Mapping[Any, Any]) -> Iterator[str]:
    for key, value in given.items():
        if value is None:
            continue
        if isinstance(value, list | dict) or not cell_text(value) or "\n" in cell_text(value):
            yield f"{key}: give one name, or null to leave its rows out"
            continue
        word = spelling(cell_text(value))
        if word in _USUAL or word in _key_spellings(key):
            continue
        # A new name is a new label, so a typing error would change the task.
        if word in ("none", "null"):
            yield f"{key}: to leave its rows out, write null without quotes, not {value}"
        for meant in difflib.get_close_matches(word, (SUPPORT, REFUTE), cutoff=0.85):
            yield f"{key}: {value} looks like a misspelling of {meant}"
