"""The organisers' JSON records, checked."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from lm_eval_claimtasks.core.claims import pair_id
from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.files.disk import tidy

VERDICTS = ("Supported", "Refuted")
CHOICES = ("evidence_id_1", "evidence_id_2")
_ADVICE = "Correct them, or delete the file to have it downloaded again."


def _one_of(*names: str) -> BeforeValidator:
    canonical = {name.lower(): name for name in names}

    def check(value: object) -> str:
        if (key := str(value).strip().lower()) not in canonical:
            raise ValueError(f"{str(value)[:40]!r} is not one of {', '.join(names)}")
        return canonical[key]

    return BeforeValidator(check)


def _inside(path: str) -> str:
    parsed = PureWindowsPath(path)  # It reads both kinds of separator.
    if parsed.anchor or ".." in parsed.parts or "\0" in path:
        raise ValueError(f"{path!r} leads out of the data folder")
    return parsed.as_posix()


_Blank = BeforeValidator(lambda value: None if value == "" else value)
# pandas writes an empty cell as NaN, the one value that is not equal to itself.
_Unset = BeforeValidator(lambda value: "" if value is None or value != value else value)
_Text = Annotated[str, _Unset, AfterValidator(tidy)]
_Path = Annotated[Annotated[str, AfterValidator(_inside)] | None, _Blank]


class _OrganisersRecord(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True)


class ListedSample(_OrganisersRecord):
    """What the results file says about a row. A release row says this and more."""

    id: str = Field(validation_alias=AliasChoices("claim_id", "sample_id", "id"), min_length=1)
    label: Annotated[Annotated[str, _one_of(*VERDICTS, *CHOICES)] | None, _Blank] = None
    pair: Annotated[str | None, BeforeValidator(pair_id)] = Field(
        default=None, validation_alias=AliasChoices("claim_id_pair", "pair")
    )
    evi_type: Annotated[str, _one_of("table", "figure")]
    use_context: Annotated[str, _one_of("no", "yes", "other sources")]
    domain: _Text = ""
    operation: _Text = ""
    paper_id: _Text = ""


class ReleaseRow(ListedSample):
    claim: Annotated[str, Field(min_length=1), AfterValidator(tidy)]
    caption: _Text = ""
    context: _Text = ""
    paper_path: _Path = None
    evi_path: _Path = None
    evi_path_original: _Path = None
    evidence_id_1: _Path = None
    evidence_id_2: _Path = None


class ListedRun(_OrganisersRecord):
    file: str
    team: _Text = ""
    method_name: _Text = ""
    formats: list[_Text] = []
    preds: str


class Section(_OrganisersRecord):
    section_name: _Text = ""
    paragraphs: list[_Text] = []


class PaperText(_OrganisersRecord):
    title: _Text = ""
    abstract: _Text | list[_Text] = ""
    full_text: list[Section]


AnyRecord = TypeVar("AnyRecord", bound=_OrganisersRecord)
AnySample = TypeVar("AnySample", bound=ListedSample)


def parse(model: type[AnyRecord], content: Any, source: object) -> AnyRecord:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        raise ClaimTasksError(f"{source}: {'.'.join(map(str, fault['loc']))}: {cause}") from None


def parse_rows(
    model: type[AnySample], content: Any, path: Path, labels: Sequence[str]
) -> list[AnySample]:
    if not isinstance(content, list) or not content:
        raise ClaimTasksError(f"{path} should hold a list of records, and holds none.")
    rows, faults = [], []
    for number, record in enumerate(content, 1):
        given = record if isinstance(record, dict) else {}
        name = given.get("claim_id") or given.get("sample_id") or given.get("id") or "no id"
        try:
            row = parse(model, record, f"row {number} ({name})")
        except ClaimTasksError as error:
            faults.append(str(error))
            continue
        rows.append(row)
        if row.label not in (None, *labels):
            faults.append(
                f"row {number} ({name}): the label {row.label} belongs to the other subtask"
            )
    copies = Counter(row.id for row in rows)
    faults += [f"duplicate id {name}, in {n} rows" for name, n in copies.items() if n > 1]
    if not faults:
        halves = Counter((row.pair, row.label) for row in rows if row.pair and row.label)
        faults += [f"pair {p} has {n} {label} rows" for (p, label), n in halves.items() if n > 1]
    refuse(faults, f"{path} has faulty rows", _ADVICE)
    return rows
