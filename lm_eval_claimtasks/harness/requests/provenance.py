"""What a task is about to ask, set against what the pack would ask."""

import inspect
import json
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lm_eval_claimtasks.core.asked import Data, Prompts
from lm_eval_claimtasks.core.claims import Doc
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.tasks.catalog import pack_config, tasks
from lm_eval_claimtasks.tasks.loading import Loaded
from lm_eval_claimtasks.tasks.spec import TaskSpec

Render = Callable[[Doc, Any], str]
"""A document and a template or hook give text."""

_STOCK = {"target_delimiter": " ", "fewshot_delimiter": "\n\n", "doc_to_target": "label"}


def scored(docs: Sequence[Doc]) -> list[Doc]:
    """Without the rows that are answered only for a submission, and in a fixed order."""
    return sorted([doc for doc in docs if doc["label"]] or docs, key=lambda doc: doc["id"])


def data_of(loaded: Loaded, selected: Sequence[Doc], shots: Sequence[Doc], changed: bool) -> Data:
    docs = scored(selected)
    labelled = sum(bool(doc["label"]) for doc in docs)
    images = [doc["images"] for doc in docs]
    departures = [*loaded.departures, *_misnaming(loaded.spec)]
    sides = (key.partition("@")[2] for doc in [*docs, *shots] for key in doc["images"])
    return Data(
        split=loaded.split,
        count=len(docs),
        labelled=labelled,
        unlabelled=len(selected) - labelled,
        rows=digest_of([{**doc, "images": len(doc["images"])} for doc in docs]),
        images=fingerprint(images) if any(images) else None,
        shrunk_to=max(map(int, filter(None, sides)), default=None),
        verified=loaded.evidence_verified and not changed,
        notes=loaded.notes,
        departures=[*departures, *["documents changed by process_docs"] * changed],
    )


def prompts_of(
    config: Any,
    pack: Mapping[str, Any] | None,
    render: Render,
    selected: Sequence[Doc],
    shots: Sequence[Doc],
    call: Mapping[str, Any],
    task_class: type,
) -> Prompts:
    """`call` is what `build_all_requests` was given. Prompts are compared as rendered text."""
    docs, system = scored(selected), call.get("system_instruction")
    own = {key: config[key] for key in ("description", "doc_to_text", "gen_prefix")}
    own_shots = vars(config.fewshot_config)
    asked, shown = _wording(own, render, docs), _shot_wording(own_shots, render, shots)
    usual: dict[str, Any] = {**_STOCK, **(pack or {})}
    usual_shots = usual | (usual.get("fewshot_config") or {})
    is_usual = pack and asked == _wording(usual, render, docs)
    are_usual = pack and shown == _shot_wording(usual_shots, render, shots)
    departures = ["own prompt"] * (not (is_usual and are_usual))
    departures += ["system instruction"] * bool(system)
    # A subclass can change any prompt or score where no YAML shows it.
    own_code = [] if task_class.__module__.startswith("lm_eval_claimtasks.") else [task_class]
    departures += ["own task class"] * len(own_code)
    layout: dict[str, Any] = {}
    if not call.get("apply_chat_template"):
        layout["chat_template"] = "off"
    elif shots and not call.get("fewshot_as_multiturn"):
        layout["fewshot_as_multiturn"] = False
    # Shots in other words than the pack's are a prompt of the user's own, and leave its board.
    digest = fingerprint(
        [system or None, asked, *([] if are_usual else shown), *map(_source, own_code)]
    )
    shots_digest = fingerprint([shown, [shot["images"] for shot in shots]])
    return Prompts(digest, departures, len(shots), shots_digest, layout)


def digest_of(value: object) -> str:
    """Of a piece of configuration, in which a function stands for its source."""
    return fingerprint(json.dumps(value, sort_keys=True, default=_source))


def _misnaming(spec: TaskSpec) -> list[str]:
    """For a user's YAML that takes the name of one of the pack's tasks and runs another."""
    actual = (pack_config(spec) or {}).get("task")
    return [f"really {actual}"] if actual not in (None, spec.name) and spec.name in tasks() else []


def _source(value: Any) -> str:
    try:
        return inspect.getsource(value)
    except (OSError, TypeError):
        return str(getattr(value, "__qualname__", value))


def _wording(
    hooks: Mapping[str, Any],
    render: Render,
    docs: Sequence[Doc],
    keys: Sequence[str] = ("description", "doc_to_text", "gen_prefix"),
) -> list[list[Any]]:
    found = [_resolved(hooks.get(key)) for key in keys]
    return [[render(doc, hook) if hook else "" for hook in found] for doc in docs]


def _shot_wording(hooks: Mapping[str, Any], render: Render, shots: Sequence[Doc]) -> list[Any]:
    between = [hooks["target_delimiter"], hooks["fewshot_delimiter"]]
    texts = _wording(hooks, render, shots, ("doc_to_text", "doc_to_target", "gen_prefix"))
    return [[*text, *between] for text in texts]


def _resolved(hook: Any) -> Any:
    """The catalogue leaves a `!function` as its name."""
    is_name = isinstance(hook, str) and hook.startswith("lm_eval_claimtasks.")
    return pkgutil.resolve_name(hook) if is_name else hook
