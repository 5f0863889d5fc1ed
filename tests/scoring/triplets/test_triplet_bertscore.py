import functools
import shutil

import bert_score
import pytest
import torch
import transformers
from direct_scores import direct_bertscores, largest_difference
from hypothesis import given, settings
from triplet_cases import runs

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.engines import devices
from lm_eval_claimtasks.engines.token_vectors import Encoder, load_encoder
from lm_eval_claimtasks.scoring.triplets import bertscore
from lm_eval_claimtasks.scoring.triplets.overlap import TripletScorer

pytestmark = pytest.mark.slow

METRICS = ("bertscore", "bertscore_all_pairs")
NAME, LAYER = "FacebookAI/roberta-base", 3
MODEL = f"{NAME}:{LAYER}"
A, B = ("sea level", "rose by", "9 cm"), ("arctic sea ice extent", "was lowest in", "2012")
C, D = ("sea levels", "climbed", "about 9 cm"), ("ice", "fell", "1,200 gt a year since 2002")
RUN = [[C, D], [], [A], [D]], [[A, B], [A, B], [B], [A, B]]


def score(run=RUN, model=MODEL):
    return TripletScorer(METRICS, model).score(*run)


def agree(ours, theirs):
    return largest_difference(ours, theirs) < 1e-5


@pytest.fixture
def embedded(monkeypatch):
    """Every text that goes through the model."""
    texts, embed = [], Encoder.embed
    load_encoder(MODEL)
    monkeypatch.setattr(Encoder, "embed", lambda self, new: texts.extend(new) or embed(self, new))
    return texts


@pytest.fixture
def local_model(tmp_path):
    """A tiny BERT, in a folder whose name bert-score would take for a T5's."""

    def save():
        folder = tmp_path / "set5"
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "sea", "ice", "|", "9", "cm"]
        vocabulary = {word: number for number, word in enumerate(words)}
        transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
        config = transformers.BertConfig(
            vocab_size=10, hidden_size=24, num_hidden_layers=2, intermediate_size=8
        )
        transformers.BertModel(config).save_pretrained(folder)
        return folder

    return save


def test_values_equal_bert_score(monkeypatch):
    # bert-score would load the model again for each example.
    for name in ("get_model", "get_tokenizer"):
        scope = bert_score.score.__globals__
        monkeypatch.setitem(scope, name, functools.cache(scope[name]))

    def check(run):
        assert agree(score(run), direct_bertscores(*run, model_type=NAME, num_layers=LAYER))

    seeded = settings(derandomize=True, database=None, deadline=None, max_examples=15)
    seeded(given(runs(4))(check))()
    over_the_token_limit = ("ice", "fell", "far " * 600)
    check(([[over_the_token_limit, ("<pad>", "<s>", "<mask>")]], [[A, B]]))


def test_the_default_is_roberta_large_as_bert_score_runs_it():
    assert agree(TripletScorer(METRICS).score(*RUN), direct_bertscores(*RUN, lang="en"))
    load_encoder.cache_clear()


def test_a_perfect_answer_scores_one_but_not_over_all_pairs():
    perfect, silent = score(([[A, B], []], [[A, B]] * 2))
    assert 1 - 1e-6 < perfect["bertscore"] <= 1
    assert perfect["bertscore_pair_sum"] < perfect["bertscore_pair_count"] == 4
    assert silent == {"bertscore": 0, "bertscore_pair_sum": 0, "bertscore_pair_count": 0}


def test_only_the_chosen_metrics_are_given():
    assert list(TripletScorer(["bertscore"], MODEL).score(*RUN)[0]) == ["bertscore"]


def test_each_text_is_embedded_once_by_a_model_loaded_once(embedded):
    score()
    assert len(embedded) == 4


def test_small_groups_give_the_same_values(monkeypatch, embedded):
    whole = score()
    monkeypatch.setattr(bertscore, "_GROUP_CHARS", 1)
    assert agree(score(), whole)
    assert len(embedded) > 8


@pytest.mark.parametrize(
    ("suffix", "removed", "cause"),
    [
        ("", "", "PATH:LAYER"),
        (":3", "", "it has 2 layers"),
        (":1", "model.safetensors", "could not be loaded"),
        (":1", "tokenizer*", "tokenizer"),
        (":1", ".", "could not be loaded"),
    ],
)
def test_a_bad_model_is_found_before_inference(local_model, suffix, removed, cause):
    folder = local_model()
    if removed == ".":
        shutil.rmtree(folder)
    elif removed:
        for path in folder.glob(removed):
            path.unlink()
    with pytest.raises(ClaimTasksError, match=cause) as raised:
        TripletScorer(METRICS, f"{folder}{suffix}").prepare()
    assert "claimtasks_bertscore_model" in str(raised.value)
    assert "claimtasks_skip_metrics" in str(raised.value)


def test_preparing_leaves_the_gpu_alone(monkeypatch, local_model):
    asked = []
    monkeypatch.setattr(devices, "best_device", lambda: asked.append("gpu"))
    TripletScorer(METRICS, f"{local_model()}:1").prepare()
    assert not asked


def test_a_full_gpu_falls_back_to_the_cpu(monkeypatch, caplog):
    expected, embed, tried = score(), Encoder._embed, []

    def embed_without_room(self, texts, batch_tokens):
        if "using the CPU" not in caplog.text:
            tried.append(batch_tokens)
            raise torch.OutOfMemoryError
        return embed(self, texts, batch_tokens)

    monkeypatch.setattr(devices, "best_device", lambda: torch.device("cpu", 0))
    monkeypatch.setattr("gc.collect", lambda: None)
    monkeypatch.setattr(Encoder, "_embed", embed_without_room)
    assert agree(score(), expected)
    assert tried[-3:] == [4, 2, 1]


def test_tf32_is_off_inside_and_restored_after():
    torch.set_float32_matmul_precision("high")
    try:
        with devices.full_precision():
            assert not torch.backends.cuda.matmul.allow_tf32
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")
