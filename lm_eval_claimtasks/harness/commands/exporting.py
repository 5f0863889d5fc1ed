"""`claimtasks export`: a task's prompts as JSON Lines, for another system or for training."""

import json
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.core.claims import IMAGE, Doc
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.files.disk import is_writable, replacing, write_atomically
from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.harness.commands.dry_run import DryRun, PromptFlags, chat_of
from lm_eval_claimtasks.harness.requests.markup import restore_placeholders
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.task import ClaimTask
from lm_eval_claimtasks.tasks import catalog
from lm_eval_claimtasks.tasks.spec import TaskSpec
from lm_eval_claimtasks.tasks.yaml_files import Config

# An export scores nothing, so it does without the model and the dictionary that these load.
_SLOW_METRICS = ("meteor", "bertscore", "bertscore_all_pairs")


def export(
    name: str,
    output: Path,
    options: Options,
    include_path: Path | None,
    flags: PromptFlags,
    with_labels: bool,
) -> ClaimTask:
    """Write the file, whole or not at all, and return the task that it is of."""
    if (members := catalog.members(name, include_path)) != [name]:
        raise ClaimTasksError(f"Export one task at a time. {name} has {', '.join(members)}.")
    config = catalog.find_config(name, include_path)
    spec = TaskSpec.from_config(config)
    options = spec.options_under(options)
    _require_safe_to_write(output, config, options)
    unscored = options.model_copy(update={"skip_metrics": (*options.skip_metrics, *_SLOW_METRICS)})
    if with_labels:
        _require_trainable(spec.with_options(unscored), config, options)
    (task,) = DryRun(unscored, include_path).build(name, flags)
    pictures = {picture for request in task.instances for picture in request.pictures}
    files = {picture: _image_file(picture, output) for picture in pictures}
    with replacing(output.resolve()) as scratch, scratch.open("w", encoding="utf-8") as lines:
        for request in task.instances:
            lines.write(json.dumps(_row(task, request, files, with_labels)) + "\n")
    return task


def _require_trainable(spec: TaskSpec, config: Config, options: Options) -> None:
    name, split = spec.name, spec.split
    if spec.benchmark.configured:  # For a user's own claims, `test_split` is always "test".
        split = (config.get("dataset_kwargs") or {}).get("split") or ""
    if str(split).startswith("test"):
        raise ClaimTasksError(
            f"--with-labels is refused for {name}, which is a test split: a model trained on it "
            "could no longer be evaluated on it. Export a dev, val or train split, such as "
            "climateviz_ct_dev or sciclaimeval_val."
        )
    if options.evidence == "swapped":
        raise ClaimTasksError(
            '--with-labels is refused with claimtasks_evidence "swapped": a label does not follow '
            "from another claim's evidence. Leave one of them out."
        )
    if spec.benchmark.settings[spec.setting_name].explained and not spec.setting.explained:
        raise ClaimTasksError(
            f"The answers of {name} are made from its gold graphs, which are read only for a "
            "triplet metric. Keep triplet_f1 among its metrics."
        )


def _require_safe_to_write(output: Path, config: Config, options: Options) -> None:
    yaml = Path(config["metadata"]["config_source"])
    inputs = [yaml]
    if options.claims:
        inputs.append(options.claims.expanduser())
    if named := (config.get("dataset_kwargs") or {}).get("file"):
        inputs.append(yaml.parent / Path(named).expanduser())
    if output.resolve() in {path.resolve() for path in inputs}:
        raise ClaimTasksError(f"{output} is one of the task's own files. Give another to -o.")
    if output.exists() and not output.is_file():
        raise ClaimTasksError(f"{output} is not a regular file. Give a file to -o.")
    if not is_writable(output):
        raise ClaimTasksError(f"{output} is read-only. Give another file to -o.")


def _image_file(picture: Picture, output: Path) -> Path:
    """The image's own file, or a copy beside `output` if `claimtasks_max_image_side` shrinks it."""
    if not picture.max_side:
        return picture.path.absolute()
    name = f"{picture.digest[:16]}-{picture.max_side}.png"
    copy = output.absolute().with_name(f"{output.stem}_images") / name
    _, content = picture.encode()
    write_atomically(copy, content)
    return copy


def _row(
    task: ClaimTask, request: Request, files: dict[Picture, Path], with_labels: bool
) -> dict[str, Any]:
    chat = chat_of(request)
    if with_labels:
        answer = _answer(task, request.doc)
        if chat[-1]["role"] == "assistant":  # The task's gen_prefix.
            answer = f"{chat.pop()['content'].rstrip()} {answer}"
        chat.append({"role": "assistant", "content": answer})
    # `datasets` needs one type for every turn's content, and a text model's template needs text.
    content_of = _parts if task.MULTIMODAL else restore_placeholders
    row = {
        "id": request.doc["id"],
        "messages": [{**turn, "content": content_of(turn["content"])} for turn in chat],
        "images": [str(files[picture]) for picture in request.pictures],
    }
    if with_labels and not task.MULTIMODAL:
        del row["images"]  # TRL refuses to train a text model on data that has this column.
    return row


def _answer(task: ClaimTask, doc: Doc) -> str:
    """The reply that the prompt asks for, as a few-shot example would give it."""
    return str(task.doc_to_target(doc, task.fewshot_cfg.doc_to_target))


def _parts(content: str) -> list[dict[str, str]]:
    """A turn in the form of transformers' chat templates: texts, and a marker for each image."""
    parts = []
    for index, text in enumerate(content.split(IMAGE)):
        if index:
            parts.append({"type": "image"})
        if text:
            parts.append({"type": "text", "text": restore_placeholders(text)})
    return parts
