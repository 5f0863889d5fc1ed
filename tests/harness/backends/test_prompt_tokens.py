"""Local models get the token ids of their own `apply_chat_template`, and no other turns."""

import pytest
import transformers as hf
from lm_eval.api.instance import Instance
from lm_eval.models.hf_vlms import HFMultimodalLM
from local_cases import answers, conversations, generated_from, own_ids, text_model, vlm
from support import evaluate

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.harness.backends import special_tokens
from lm_eval_claimtasks.harness.backends.stock_generation import stock_batches

pytestmark = pytest.mark.slow
BOS = "{{ bos_token }}"
BOTH = "climateviz_ct,climateviz_tt"
# A random model soon writes one of these. It then has no label, and is followed up.
STOPS_EARLY = {"max_gen_toks": 12, "until": list("aeioubcdfghjklm0123456789ABCDEFGHIJKLM")}


@pytest.fixture
def run(generated):
    def run(model, folder, tasks, settings="", **more):
        more = {"limit": 2, "gen_kwargs": STOPS_EARLY, "device": "cpu", "batch_size": 2, **more}
        arguments = f"pretrained={folder},{settings}"
        with answers() as asked:
            evaluate(None, generated, tasks, model=model, model_args=arguments, **more)
        return [request for request, _ in asked]

    return run


@pytest.mark.parametrize(
    ("family", "before"), [("gemma3", BOS), ("gemma3", ""), ("llava", BOS), ("idefics3", BOS)]
)
def test_hf_multimodal_gives_the_processors_own_ids(run, tmp_path, family, before):
    folder = vlm(tmp_path / "model", family, before)
    with conversations() as turns, generated_from() as rows:
        requests = run("hf-multimodal", folder, BOTH)
    processor = hf.AutoProcessor.from_pretrained(folder)
    assert rows == [own_ids(processor, turns[each.prompt], each.pictures) for each in requests]
    assert {row.count(processor.tokenizer.bos_token_id) for row in rows} == {1}
    assert any(each.follows and each.pictures for each in requests)


@pytest.mark.parametrize(("before", "count"), [(BOS, 1), ("", 0)])
def test_hf_gives_the_tokenizers_own_ids(run, tmp_path, before, count):
    folder = text_model(tmp_path / "model", before)
    with conversations() as turns, generated_from() as rows:
        requests = run("hf", folder, "climateviz_tt")
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    assert rows == [own_ids(tokenizer, turns[each.prompt]) for each in requests]
    assert {row.count(tokenizer.bos_token_id) for row in rows} == {count}
    assert any(each.follows for each in requests)


def test_hf_adds_a_bos_without_a_template_or_when_asked_to(run, tmp_path):
    folder = text_model(tmp_path / "model")
    with generated_from() as rows:
        run("hf", folder, "climateviz_tt", apply_chat_template=False)
        run("hf", folder, "climateviz_tt", "add_bos_token=True")
    assert {row.count(hf.AutoTokenizer.from_pretrained(folder).bos_token_id) for row in rows} == {1}


def test_a_subclass_keeps_its_own_generate_until_and_gets_one_bos(generated, tmp_path):
    class Agreeing(HFMultimodalLM):
        def generate_until(self, requests):
            return ["support" for _ in super().generate_until(requests)]

    lm = Agreeing(str(vlm(tmp_path / "model", before=BOS)), device="cpu")
    with generated_from() as rows:
        results = evaluate(
            None, generated, "climateviz_ct", model=lm, limit=1, gen_kwargs="max_gen_toks=2"
        )
    assert results["samples"]["climateviz_ct"][0]["resps"] == [["support"]]
    assert [row.count(lm.tokenizer.bos_token_id) for row in rows] == [1]
    assert isinstance(lm.processor, hf.ProcessorMixin)


def test_another_tasks_prompt_is_tokenised_as_the_harness_does(tmp_path):
    from cached_cases import image

    lm = HFMultimodalLM(str(vlm(tmp_path / "model", before=BOS)), device="cpu")
    prompt = lm.apply_chat_template([{"role": "user", "content": "<image>"}])
    arguments = prompt, {"max_gen_toks": 2}, {"visual": [image(0)]}
    request = Instance("generate_until", {}, arguments, 0)
    with generated_from() as rows:
        ((_, reply),) = stock_batches(lm, [request], 1)
        assert [reply.text] == lm.generate_until([request])
    assert rows[0] == rows[1]


@pytest.mark.parametrize(
    ("model", "before", "asked_again"),
    [
        ("hf-multimodal", BOS, {"climateviz_ct"}),
        ("hf-multimodal-cached", BOS, {"climateviz_ct"}),
        ("hf-multimodal", "", set()),
    ],
)
def test_only_replies_to_two_bos_are_asked_again(
    run, tmp_path, monkeypatch, model, before, asked_again
):
    folder = vlm(tmp_path / "model", before=before)
    more = {"use_cache": str(tmp_path / "c"), "limit": 1, "gen_kwargs": "max_gen_toks=1"}
    with monkeypatch.context() as as_in_0_2:
        as_in_0_2.setattr(special_tokens, "prompt_key", lambda _lm, request: request.prompt)
        run(model, folder, BOTH, **more)
    assert {request.task_name for request in run(model, folder, BOTH, **more)} == asked_again


REFUSES = "{% if messages[0].role == 'system' %}{{ raise_exception('No system') }}{% endif %}"
DROPS = "{% set messages = messages | rejectattr('role', 'eq', 'system') | list %}"


@pytest.mark.parametrize(
    ("model", "make", "before"),
    [("hf-multimodal", vlm, REFUSES), ("hf-multimodal", vlm, DROPS), ("hf", text_model, REFUSES)],
)
def test_a_template_without_a_system_turn_is_refused_with_the_cure(
    run, tmp_path, model, make, before
):
    folder = make(tmp_path / "model", before=before)
    with pytest.raises(ClaimTasksError, match="takes no system turn. Remove --system_instruction"):
        run(model, folder, "climateviz_tt", system_instruction="Be brief.")


def test_a_template_with_a_system_turn_gets_it(run, tiny_vlm):
    first, *_ = run("hf-multimodal", tiny_vlm, "climateviz_tt", system_instruction="Be brief.")
    assert "system: Be brief." in first.prompt
