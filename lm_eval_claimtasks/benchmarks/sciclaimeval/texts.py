"""Papers and tables as prompt text."""

import json
import re
from pathlib import Path

from lm_eval_claimtasks.benchmarks.sciclaimeval.release_rows import PaperText, parse
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.disk import parse_json, read_json, read_text, tidy
from lm_eval_claimtasks.files.once import until_changed

MAX_TABLE_BYTES = 4 * 2**20
_CONCLUSION = re.compile(r"\bconclu(?:sion|ding)", re.IGNORECASE)
_TABLE_FIELDS = ("table_caption", "table_column_names", "table_content_values")


@until_changed
def paper_text(path: Path, budget: int) -> str:
    """Title, abstract and body to the end of the Conclusion, in at most `budget` characters."""
    paper = parse(PaperText, read_json(path), path)
    abstract = paper.abstract if isinstance(paper.abstract, list) else [paper.abstract]
    parts = [paper.title, *abstract]
    for section in paper.full_text:
        parts += [section.section_name, *section.paragraphs]
        if _CONCLUSION.search(section.section_name):
            break
    return "\n".join(part for part in parts if part)[:budget]


@until_changed
def table_source(path: Path) -> str:
    if not (source := tidy(read_text(path, MAX_TABLE_BYTES))):
        raise ClaimTasksError(f"{path}: the file is empty")
    return "\n".join(line.rstrip() for line in source.splitlines())


@until_changed
def table_json(path: Path) -> str:
    """The table's own fields alone: any other could hold an id, and ids leak labels."""
    table = parse_json(read_text(path, MAX_TABLE_BYTES), path)
    if not isinstance(table, dict) or _TABLE_FIELDS[-1] not in table:
        raise ClaimTasksError(f"{path}: no {_TABLE_FIELDS[-1]}")
    return json.dumps({k: table[k] for k in _TABLE_FIELDS if k in table}, ensure_ascii=False)
