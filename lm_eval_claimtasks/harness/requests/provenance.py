"""Compares the data and prompts of a run with the pack's own, and takes their digests."""

import inspect
import json
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lm_eval_claimtasks.core.asked import Data, Prompts
from lm_eval_claimtasks.core.claims import Doc
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.tasks.catalog import pack_config, task_names
from lm_eval_claimtasks.tasks.loading import Loaded
from lm_eval_claimtasks.tasks.spec import TaskSpec

Render = Callable[[Doc, Any], str]
"""Makes text from a document and a template or hook."""

_HARNESS_DEFAULTS = {"target_delimiter": " ", "fewshot_delimiter": "\n\n", "doc_to_target": "label"}


def _scored(docs: Sequence[Doc]) -> list[Doc]:
    """Without the rows that are answered only for a submission, and in a fixed order."""
    return sorted([doc for doc in docs if doc["label"]] or docs, key=lambda doc: doc["id"])


def data_of(loaded: Loaded, selected: Sequence[Doc], shots: Sequence[Doc], changed: bool) -> Data:
    """`changed` says whether a `process_docs` hook has run on the documents."""
    docs = _scored(selected)
    labelled = sum(bool(doc["label"]) for doc in docs)
    images = [doc["images"] for doc in docs]
    departures = list(loaded.departures)
    if actual := _task_really_run(loaded.spec):
        departures.append(f"really {actual}")
    if changed:
        departures.append("documents changed by process_docs")
    # A shrunk image's key ends in "@" and the limit on its sides.
    keys = (key for doc in [*docs, *shots] for key in doc["images"])
    limits = [int(key.partition("@")[2]) for key in keys if "@" in key]
    return Data(
        split=loaded.split,
        count=len(docs),
        labelled=labelled,
        unlabelled=len(selected) - labelled,
        rows=digest_of([{**doc, "images": len(doc["images"])} for doc in docs]),
        images=fingerprint(images) if any(images) else None,
        shrunk_to=max(limits, default=None),
        verified=loaded.evidence_verified and not changed,
        notes=loaded.notes,
        departures=departures,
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
    docs, system = _scored(selected), call.get("system_instruction")
    own = {key: config[key] for key in ("description", "doc_to_text", "gen_prefix")}
    own_shots = vars(config.fewshot_config)
    asked, shown = _wording(own, render, docs), _shot_wording(own_shots, render, shots)
    usual: dict[str, Any] = {**_HARNESS_DEFAULTS, **(pack or {})}
    usual_shots = usual | (usual.get("fewshot_config") or {})
    usual_prompts = pack and asked == _wording(usual, render, docs)
    usual_examples = pack and shown == _shot_wording(usual_shots, render, shots)
    departures = []
    digested: list[Any] = [system or None, asked]
    if not (usual_prompts and usual_examples):
        departures.append("own prompt")
    if not usual_examples:  # Such a run is not ranked with those that have the pack's examples.
        digested += shown
    if system:
        departures.append("system instruction")
    if not task_class.__module__.startswith("lm_eval_claimtasks."):
        # A subclass can change any prompt or score where no YAML shows it.
        departures.append("own task class")
        digested.append(_source(task_class))
    layout: dict[str, Any] = {}
    if not call.get("apply_chat_template"):
        layout["chat_template"] = "off"
    elif shots and not call.get("fewshot_as_multiturn"):
        layout["fewshot_as_multiturn"] = False
    shots_digest = fingerprint([shown, [shot["images"] for shot in shots]])
    return Prompts(fingerprint(digested), departures, len(shots), shots_digest, layout)


def digest_of(value: object) -> str:
    """Of a piece of configuration, in which a function stands for its source."""
    return fingerprint(json.dumps(value, sort_keys=True, default=_source))


def _task_really_run(spec: TaskSpec) -> str | None:
    """For a user's YAML that takes the name of one of the pack's tasks and runs another."""
    actual = (pack_config(spec) or {}).get("task")
    if actual in (None, spec.name) or spec.name not in task_names():
        return None
    return str(actual)


def _source(value: Any) -> str:
    try:
        return inspect.getsource(value)
    except OSError:  # A function or class that was defined in no file.
        return str(value.__qualname__)
    except TypeError:
        return str(value)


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
