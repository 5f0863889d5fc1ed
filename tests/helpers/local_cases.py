"""Variants of the tiny models, and ways to watch what a local backend gives them."""

import shutil
from contextlib import contextmanager
from unittest import mock

import huggingface_hub.constants
import transformers as hf

from lm_eval_claimtasks.harness.backends.base import Backend

TEXT_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}assistant:"
)


def model_folder(family):
    import cached_cases  # It needs accelerate, which vLLM's environment lacks.

    return cached_cases.model_folder(family)


def vlm(folder, family="idefics3", before=""):
    """Its chat template starts with `before`. Its tokenizer adds a BOS."""
    shutil.copytree(model_folder(family), folder)
    template = folder / "chat_template.jinja"
    plain = template.read_text().removeprefix("{{ bos_token }}")
    template.write_text(before + plain)
    return folder


def text_model(folder, before=""):
    """As `vlm`, for `hf` and `vllm`."""
    source = hf.AutoModelForImageTextToText.from_pretrained(model_folder("llava"))
    model = hf.LlamaForCausalLM(source.config.text_config)
    model.model, model.lm_head = source.model.language_model, source.lm_head
    model.save_pretrained(folder)
    tokenizer = hf.AutoTokenizer.from_pretrained(model_folder("llava"))
    tokenizer.chat_template = before + TEXT_TEMPLATE
    tokenizer.save_pretrained(folder)
    return folder


@contextmanager
def conversations():
    """The turns that went to `apply_chat_template`, by the text that it made of them."""
    rendered = {}

    def watched(owner):
        stock = owner.apply_chat_template

        def apply(self, turns, *args, **kwargs):
            text = stock(self, turns, *args, **kwargs)
            rendered[text] = turns
            return text

        return mock.patch.object(owner, "apply_chat_template", apply)

    with watched(hf.ProcessorMixin), watched(hf.PreTrainedTokenizerBase):
        yield rendered


def own_ids(owner, turns, pictures=()):
    """The oracle: the ids from a processor's or tokenizer's own `apply_chat_template`."""
    images = iter(picture.open() for picture in pictures)
    if pictures:
        turns = [
            turn | {"content": [_with_image(part, images) for part in turn["content"]]}
            for turn in turns
        ]
    encoded = owner.apply_chat_template(
        turns, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )
    return encoded["input_ids"][0].tolist()


def _with_image(part, images):
    return part | {"image": next(images)} if part["type"] == "image" else part


@contextmanager
def answers():
    """Each request that went to a model, with its reply."""
    pairs, stock = [], Backend.ask

    def ask(backend, requests, done):
        stock(backend, requests, lambda r, reply: pairs.append((r, reply)) or done(r, reply))

    with mock.patch.object(Backend, "ask", ask):
        yield pairs


@contextmanager
def generated_from():
    """Each row's ids as transformers' `generate` got them, without padding."""
    rows, stock = [], hf.GenerationMixin.generate

    def generate(model, **inputs):
        pairs = zip(inputs["input_ids"], inputs["attention_mask"].bool(), strict=True)
        rows.extend(ids[mask].tolist() for ids, mask in pairs)
        return stock(model, **inputs)

    with mock.patch.object(hf.GenerationMixin, "generate", generate):
        yield rows


def offline_hub(tmp_path, monkeypatch):
    """Returns a function that puts a folder in a hub cache, as a repository's newest commit."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    def publish(name, files, digit, branch="main"):
        repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        shutil.copytree(files, repository / "snapshots" / (digit * 40), dirs_exist_ok=True)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / branch).write_text(digit * 40)

    return publish
