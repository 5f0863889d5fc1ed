"""The reader of a user's own claims."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import multimode

from more_itertools import collapse

from lm_eval_claimtasks.benchmarks.own_claims.claim_source import ClaimSource
from lm_eval_claimtasks.benchmarks.own_claims.column_layout import (
    SENT_FIELDS,
    ColumnLayout,
    required_columns,
)
from lm_eval_claimtasks.benchmarks.own_claims.column_templates import holds_object
from lm_eval_claimtasks.benchmarks.own_claims.evidence_files import EvidenceFiles, looks_like_image
from lm_eval_claimtasks.benchmarks.own_claims.label_map import NEI, LabelMap
from lm_eval_claimtasks.benchmarks.own_claims.row_fields import RowFields
from lm_eval_claimtasks.benchmarks.own_claims.stray_quotes import refuse_merged_rows
from lm_eval_claimtasks.core.claims import Claim, Split
from lm_eval_claimtasks.core.errors import ClaimTasksError, first_few, refuse
from lm_eval_claimtasks.core.options import Options, flag
from lm_eval_claimtasks.core.readers import CUSTOM_DATA, Evidence
from lm_eval_claimtasks.core.settings import Setting
from lm_eval_claimtasks.files.sheets import NoHeaderError, QuotingError
from lm_eval_claimtasks.files.tabular import NamedRows
from lm_eval_claimtasks.files.web import UnavailableError
from lm_eval_claimtasks.tasks.claim_table import listed, to_claims
from lm_eval_claimtasks.tasks.label_spellings import spelling
from lm_eval_claimtasks.tasks.table_reader import TableReader

_YAML_ADVICE = "A YAML can map other columns and labels: see docs/own-claims.md."
_QUOTING_ADVICE = (
    "If quotes in this file are ordinary characters, set `quoting: 3` in a YAML's dataset_kwargs; "
    "if they do enclose cells, set `quoting: 0` to turn the check for merged rows off."
)
_CELL_SEPARATOR = re.compile(r"\t|(?<!\S)\|(?!\S)")
_URLS_OR_NUMBERS = re.compile(r"(https?://\S+\s+)*https?://\S+|[\d\s,;\[\]]+")


class OwnReader(TableReader):
    def __init__(
        self,
        source: ClaimSource,
        yaml_folder: Path | None,
        options: Options,
        setting: Setting,
        _split: str,
    ) -> None:
        if options.claims and not (source.file or source.dataset):
            source = source.model_copy(update={"file": options.claims.expanduser().absolute()})
        self._source, self._setting = source, setting
        self._claim_only = options.evidence == "none"
        self.folder = source.folder
        folders = [self.folder, yaml_folder or self.folder]
        self._files = EvidenceFiles(folders, str(source.columns.get("table") or ""))

    def split(self) -> Split:
        return self._split

    def evidence(self, claims: Sequence[Claim]) -> Evidence:
        if not self._claim_only:
            self._refuse_unsent_images()
            self._refuse_unsent_evidence()
            self._refuse_references_as_evidence()
        return super().evidence(claims)

    def find_images(self, names: Collection[Path]) -> tuple[Mapping[Path, Path], str]:
        files = {name: file for name in names if (file := self._files.find(name))}
        return files, f"Image paths are relative to {self._files.where}."

    @cached_property
    def _rows(self) -> NamedRows:
        source = self._source
        if not (source.file or source.dataset):
            example = flag("claims", '"my.csv"')
            raise UnavailableError(f"Name a CSV, Excel, JSON or Parquet file of claims: {example}")
        mapped = source.mapped_columns()
        try:
            rows = source.read(required_columns(mapped))
            if source.quoting is None:
                for column in ColumnLayout.of(rows.columns, mapped).columns_of("label"):
                    refuse_merged_rows(rows, column, source.label_map().spellings)
        except NoHeaderError as error:
            raise ClaimTasksError(f"{error} {_YAML_ADVICE}") from None
        except QuotingError as error:
            raise ClaimTasksError(f"{error} {_QUOTING_ADVICE}") from None
        return rows

    @cached_property
    def _layout(self) -> ColumnLayout:
        return ColumnLayout.of(self._rows.columns, self._source.mapped_columns())

    @cached_property
    def _label_map(self) -> LabelMap:
        labels = self._source.label_map()
        for column in self._layout.columns_of("label"):
            labels = labels.with_classes(self._rows.class_names.get(column, ()))
        return labels

    @cached_property
    def _split(self) -> Split:
        fields = RowFields(self._layout, self._facets(), self._files, self._claim_only)
        written = self._written_labels(fields)
        known = self._label_map.spellings
        label_at = {place: known[spelling(text)] for place, text in written.items()}
        kept = {place: row for place, row in self._rows.cells.items() if label_at[place]}
        if not kept:
            raise ClaimTasksError(f"{self._rows.source}: `labels` leaves every row out.")
        labels = self._label_map.offered(set(label_at.values()), self._setting)
        spellings = {word: label for word, label in known.items() if label and label in labels}
        claims = to_claims(replace(self._rows, cells=kept), fields, spellings)
        if not self._claim_only:
            self._refuse_label_as_evidence(claims)
        left_out = Counter(text for place, text in written.items() if place not in kept)
        return Split(
            claims,
            len(claims),
            release=None,
            notes=self._notes(claims, left_out),
            setting="3class" if NEI in labels else "2class",
            labels=labels,
            spellings=self._label_map.mapped,
            remarks=self._remarks(claims, labels, left_out),
        )

    def _written_labels(self, fields: RowFields) -> dict[str, str]:
        """Each row's label as the row spells it. Unknown spellings are refused."""
        written, faults = {}, []
        for place, cells in self._rows.cells.items():
            try:
                written[place] = fields.label(cells)
            except ValueError as error:
                faults.append(f"{place}: {error}")
        refuse(faults, f"{self._rows.source} has faulty rows", "Fix them.")
        first_place = {text: place for place, text in reversed(written.items())}
        refuse(
            (
                f"{first_place[text]}: the label {text[:40]!r} is no known spelling "
                f"({_count_rows(count)})"
                for text, count in Counter(written.values()).items()
                if spelling(text) not in self._label_map.spellings
            ),
            f"{self._rows.source} has unknown labels",
            "A YAML can map each to support, refute, NEI, a name of its own, or null to leave its "
            "rows out: see docs/own-claims.md.",
        )
        return written

    def _notes(self, claims: Sequence[Claim], left_out: Counter[str]) -> tuple[str, ...]:
        notes = [CUSTOM_DATA]
        if left_out:
            notes.append(f"{_count_rows(left_out.total())} left out by label")
        if not self._claim_only and not any(map(_has_evidence, claims)):
            notes.append("no evidence")
        pair_sizes = Counter(claim.pair for claim in claims if claim.pair)
        if halves := sum(size == 1 for size in pair_sizes.values()):
            notes.append(f"{halves:,} half pairs not in pair_acc")
        return tuple(notes)

    def _remarks(
        self, claims: Sequence[Claim], labels: Sequence[str], left_out: Counter[str]
    ) -> tuple[str, ...]:
        remarks = self._layout.describe(["claim"] if self._claim_only else SENT_FIELDS)
        counts = Counter(claim.label for claim in claims)
        remarks.append(f"Labels: {', '.join(f'{label} ({counts[label]:,})' for label in labels)}.")
        if left_out:
            which = ", ".join(f"{text!r} ({count:,})" for text, count in left_out.items())
            remarks.append(
                f"{_count_rows(left_out.total())} left out, as `labels` maps to null: {which}."
            )
        bare = sum(not _has_evidence(claim) for claim in claims)
        if bare and not self._claim_only:
            remarks.append(f"Claims without evidence: {bare:,} of {len(claims):,}.")
        uneven = [claim.id for claim in claims if _has_uneven_header(claim.table)]
        if uneven and not self._claim_only:
            remarks.append(
                "Claims whose table has a header with more or fewer cells than most of its rows: "
                f"{len(uneven):,} ({first_few(uneven)}). Values may be under the wrong heading."
            )
        return tuple(remarks)

    def _cells(self, column: str) -> list[object]:
        return [row.get(column) for row in self._rows.cells.values()]

    def _facets(self) -> list[str]:
        return [
            column
            for column in self._layout.unused
            if column not in self._unsent_images and not any(map(holds_object, self._cells(column)))
        ]

    @cached_property
    def _unsent_images(self) -> list[str]:
        """The unused columns that hold images."""
        found = []
        for column in self._layout.unused:
            items = []
            with suppress(ValueError):  # A nested object.
                items = list(collapse(map(listed, self._cells(column)), base_type=dict))
            # It is an image column if at least half of its values look like images.
            if not items or 2 * sum(map(looks_like_image, items)) < len(items):
                continue
            # If there is an image column already, names of files that do not exist are a facet.
            if "image" not in self._layout.fields or any(map(self._files.is_file, items)):
                found.append(column)
        return found

    def _refuse_unsent_images(self) -> None:
        if self._unsent_images and "image" not in self._source.columns:
            raise ClaimTasksError(
                f"{self._rows.source}: the column {self._unsent_images[0]} holds images, which "
                "would not be sent. Rename it to image (or image_2, and so on), or remove it. "
                f"{_YAML_ADVICE}"
            )

    def _refuse_unsent_evidence(self) -> None:
        turned_off = [field for field, value in self._source.columns.items() if not value]
        others = [column for column in self._layout.unused if column not in turned_off]
        if others and not any(map(_has_evidence, self._split.claims)):
            claim_only = flag("evidence", '"none"')
            raise ClaimTasksError(
                f"{self._rows.source}: no row has evidence, and these columns would not be sent: "
                f"{first_few(others, 30)}. Rename the one that has it to `evidence`, `table` or "
                "`image`, or map it in a YAML's dataset_kwargs, as in `columns: {context: "
                "COLUMN}` (see docs/own-claims.md). To send the claims alone, set "
                f"claimtasks_evidence: none, as in {claim_only}"
            )

    def _refuse_references_as_evidence(self) -> None:
        """Some data sets give only the URL of their evidence, or the numbers of its sentences."""
        texts = [claim.context for claim in self._split.claims if claim.context]
        if texts and all(map(_URLS_OR_NUMBERS.fullmatch, texts)):
            columns = " and ".join(self._layout.columns_of("context", "evidence"))
            raise ClaimTasksError(
                f"{self._rows.source}: {columns} holds only URLs or numbers, such as "
                f"{texts[0][:60]!r}, and a model needs the text that they refer to. Put the text "
                f"there, or rename the column so that it is not sent. {_YAML_ADVICE}"
            )

    def _refuse_label_as_evidence(self, claims: Sequence[Claim]) -> None:
        """Another column, or an item of a list, may hold a copy of the label."""
        known = self._label_map.spellings

        def has_label(text: str, label: str | None) -> bool:
            return any(known.get(spelling(line)) == label for line in text.split("\n") if line)

        by_field = {
            "caption": [(claim.caption, claim.label) for claim in claims if claim.caption],
            "context": [(claim.context, claim.label) for claim in claims if claim.context],
        }
        for field, rows in by_field.items():
            if rows and all(has_label(text, label) for text, label in rows):
                raise ClaimTasksError(
                    f"{self._rows.source}: each row's {field} has the row's label as a line, and "
                    f"the label must not be in the prompt. {_YAML_ADVICE}"
                )


def _has_evidence(claim: Claim) -> bool:
    return bool(claim.images or claim.caption or claim.table or claim.context)


def _has_uneven_header(table: str) -> bool:
    """Whether the header's width is not the commonest width of the other rows."""
    lines = [line for line in table.split("\n") if line]
    if len(lines) < 2:
        return False
    header_width, *row_widths = (len(_CELL_SEPARATOR.findall(line)) for line in lines)
    return header_width not in multimode(row_widths)


def _count_rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
