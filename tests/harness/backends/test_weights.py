"""Saved replies are reused for the same weights and tokenizer, and for no others."""

import os
import shutil
import time

import pytest
from local_cases import answers, offline_hub, text_model
from support import evaluate

from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.harness.backends import weights
from lm_eval_claimtasks.harness.backends.weights import Weights, cached_commits

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return text_model(tmp_path_factory.mktemp("text_model"), "{{ bos_token }}")


@pytest.fixture
def folder(source, tmp_path):
    return shutil.copytree(source, tmp_path / "model")


@pytest.fixture
def is_asked(generated, tmp_path):
    def run(model_args=None, model="hf", **options):
        more = {"limit": 1, "gen_kwargs": "max_gen_toks=1", "use_cache": str(tmp_path / "c")}
        with answers() as asked:
            evaluate(
                *(None, generated, "climateviz_tt", options, model_args),
                **{"model": model, "device": "cpu", **more},
            )
        return bool(asked)

    return run


@pytest.fixture
def publish(tmp_path, monkeypatch):
    return offline_hub(tmp_path, monkeypatch)


def place_in_0_2(folder):
    names = "chat_template.jinja config.json generation_config.json model.safetensors"
    files = [folder / name for name in [*names.split(), "tokenizer_config.json"]]
    versions = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return f"weights {fingerprint([versions, None])}"


def test_a_new_commit_of_a_model_tokenizer_or_adapter_is_asked_again(
    is_asked, publish, source, tmp_path
):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(source)
    get_peft_model(model, LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path / "lora")
    parts = {"lab/model": source, "lab/tokenizer": source, "lab/lora": tmp_path / "lora"}
    for name, files in parts.items():
        publish(name, files, "a")
    arguments = "pretrained=lab/model,tokenizer=lab/tokenizer,peft=lab/lora"
    assert is_asked(arguments) and not is_asked(arguments)
    for name, files in parts.items():
        publish(name, files, "b")
        assert is_asked(arguments), name


def test_a_commit_is_found_by_branch_by_hash_and_in_a_subfolder(publish, source, tmp_path):
    publish("lab/model", source, "a")
    publish("lab/model", source, "b", branch="v2")
    publish("lab/nested", shutil.copytree(source, tmp_path / "nested/fp16").parent, "c")
    assert cached_commits("lab/model") == cached_commits("lab/model", "a" * 40) == ["a" * 40]
    assert cached_commits("lab/model", "v2") == ["b" * 40]
    assert cached_commits("lab/nested", None, ["fp16/config.json"]) == ["c" * 40]
    for name in ("lab/absent", str(source), "s3://bucket/a/b", None):
        assert cached_commits(name) == []


def test_replies_without_a_commit_are_used_only_when_named(is_asked, publish, source, caplog):
    publish("lab/model", source, "a")
    without_commit = f"weights {fingerprint([[], None])}"
    assert is_asked("pretrained=lab/model", model_id=without_commit)
    assert is_asked("pretrained=lab/model") and without_commit in caplog.text
    assert not is_asked("pretrained=lab/model", model_id=without_commit)


def test_an_edited_tokenizer_is_asked_again_but_a_log_beside_it_is_not(is_asked, folder):
    assert is_asked(f"pretrained={folder}")
    (folder / "eval_results.json").write_text("{}")
    os.utime(folder / "tokenizer.json")
    assert not is_asked(f"pretrained={folder}")
    with (folder / "tokenizer.json").open("a") as file:
        file.write("\n")
    assert is_asked(f"pretrained={folder}")


def test_a_callers_model_with_another_tokenizer_is_asked_again(is_asked, folder):
    from lm_eval.models.huggingface import HFLM

    lm = HFLM(str(folder), device="cpu")
    assert is_asked(model=lm) and not is_asked(model=lm)
    lm.tokenizer.add_tokens(["unheard"])
    assert is_asked(model=lm)


def test_0_2_replies_of_an_unchanged_folder_are_found(is_asked, folder):
    assert is_asked(f"pretrained={folder}", model_id=place_in_0_2(folder))
    assert not is_asked(f"pretrained={folder}")


@pytest.mark.parametrize("keeps_its_time", [False, True])
def test_0_2_replies_are_not_trusted_after_the_tokenizer_was_replaced(
    folder, source, monkeypatch, keeps_its_time
):
    assert Weights([str(folder)], [], [None]).former_place == place_in_0_2(folder)
    monkeypatch.setattr(weights, "_SAME_SAVE_SECONDS", 0.02)
    time.sleep(0.05)
    shutil.copy(source / "tokenizer.json", folder)
    if keeps_its_time:
        os.utime(folder / "tokenizer.json", (1, 1))
    assert Weights([str(folder)], [], [None]).former_place is None
