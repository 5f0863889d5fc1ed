"""Follow-ups, token ids and logprobs on the cached backend, against the model's own `generate`."""

import pytest
import torch
from cached_cases import (
    CLAIMS,
    GREEDY,
    answered,
    counting_tokens,
    give_memory,
    image,
    load,
    loaded,
    set_limits,
    spy,
    stock_replies,
    without_overheads,
)
from lm_eval.api.instance import Instance
from support import evaluate

from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.reply import TOP_LOGPROBS
from lm_eval_claimtasks.engines.vlm import model_runner, scheduler
from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.harness.backends import stock_generation
from lm_eval_claimtasks.harness.requests.request import Request

pytestmark = pytest.mark.slow

QUESTION = "One word, please."
SAMPLED = {"do_sample": True, "temperature": 0.8, "seed": 3, "max_gen_toks": 6}


def chat(*texts):
    roles = ("user", "assistant", "user")
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


class Conversations:
    """Claims on two charts after one shot, each followed up."""

    def __init__(self, lm, options=SAMPLED):
        self.lm, self.options = lm, GREEDY | options
        self.prompts = [
            (f"<image>\nAn example. true\n<image>\nJudge the claim. {claim}", [image(0), image(n)])
            for n in (1, 2)
            for claim in CLAIMS[1:]
        ]
        self.first_turns = [self.request(index) for index in range(len(self.prompts))]

    def request(self, index, *later_turns):
        text, images = self.prompts[index]
        prompt = self.lm.apply_chat_template(chat(text, *later_turns))
        return Instance("generate_until", {}, (prompt, self.options, {"visual": images}), 0)

    def follow_up(self, index, reply):
        return self.request(index, reply.text, QUESTION)

    def answer(self):
        return answered(self.lm, self.first_turns, self.follow_up)

    def assert_replies_are_stocks(self, turns):
        follow_ups = [self.follow_up(index, first) for index, (first, _) in enumerate(turns)]
        texts = [turn[n].text for n in (0, 1) for turn in turns]
        assert texts == stock_replies(self.lm, self.first_turns + follow_ups)


@pytest.mark.parametrize("family", ["qwen3_5", "qwen4", "gemma4", "mistral3", "glm4v"])
def test_a_follow_up_prefills_little_more_than_its_own_turn(family):
    conversations = Conversations(loaded(family))
    with counting_tokens() as first_only:
        answered(conversations.lm, conversations.first_turns)
    tower = spy(type(conversations.lm.model.model), "get_image_features")
    with counting_tokens() as both, spy(stock_generation, "stock_replies") as stock, tower:
        turns = conversations.answer()
    assert not stock.called
    conversations.assert_replies_are_stocks(turns)
    own_turn = len(f"\nuser: {QUESTION}\nassistant:") + 2 * SAMPLED["max_gen_toks"]
    assert sum(both) - sum(first_only) <= len(turns) * (own_turn + 16)


@pytest.mark.parametrize("family", ["llava", "qwen3_5"])
@pytest.mark.parametrize(("tokens", "states"), [(10, 1), (450, 7)])
def test_follow_ups_with_little_memory(family, tokens, states, monkeypatch):
    conversations = Conversations(loaded(family))
    give_memory(monkeypatch, tokens, states)
    set_limits(monkeypatch, prefill_tokens=100)
    monkeypatch.setattr(scheduler, "_GROWTH_TOKENS", 2)
    conversations.assert_replies_are_stocks(conversations.answer())


def test_follow_ups_survive_running_out_of_memory(monkeypatch):
    conversations = Conversations(load("llava", max_batch_size=2))
    step = scheduler.Scheduler.step

    def cramped(self):
        if any(QUESTION in waiting.sequence.job.text for waiting in self._waiting):
            raise torch.OutOfMemoryError
        return step(self)

    monkeypatch.setattr(scheduler.Scheduler, "step", cramped)
    conversations.assert_replies_are_stocks(conversations.answer())


def test_qwen4_leaves_only_its_long_sequences_to_stock():
    lm = load("qwen4")
    conversations = Conversations(lm)
    lengths = [turn[0].usage.prompt_tokens for turn in answered(lm, conversations.first_turns)]
    budget = (max(lengths) - 4) // 4 * 4  # The short claims fit, but not their follow-ups.
    lm.model.config.text_config.indexer_budget = budget
    lm.model.get_decoder().layers[1].self_attn.indexer.token_budget = budget
    with spy(stock_generation, "stock_replies") as stock:
        turns = conversations.answer()
    assert sum(len(call.args[1]) for call in stock.call_args_list) == 6
    conversations.assert_replies_are_stocks(turns)


def own_request(lm, tmp_path, decoding):
    """A request of one of our tasks, and the processor's own inputs for the same chat."""
    image(0).save(tmp_path / "chart.png")
    picture = Picture.check(tmp_path / "chart.png")
    prompt = lm.apply_chat_template(chat("<image>Well?"))
    parts = [{"type": "image", "image": picture.open()}, {"type": "text", "text": "Well?"}]
    inputs = lm.processor.apply_chat_template(
        chat(parts),
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    return Request.of({}, prompt, decoding, (picture,), chat=True), inputs.to(lm.device)


@pytest.mark.parametrize("family", ["gemma3", "gemma4", "mistral3", "llava", "qwen3_5"])
def test_our_tasks_get_the_token_ids_of_the_processors_own_chat_template(family, tmp_path):
    lm = loaded(family)
    request, inputs = own_request(lm, tmp_path, Decoding(1))
    with spy(model_runner.ModelRunner, "logits") as logits:
        answered(lm, [request])
    (entry,) = logits.call_args.args[2]
    ids = entry.sequence.prompt.ids.tolist()
    assert ids == inputs["input_ids"][0].tolist()
    assert ids.count(lm.tokenizer.bos_token_id) == 1


@pytest.mark.parametrize("family", ["gemma4", "qwen3_5"])
def test_logprobs_are_the_models_before_any_sampling_setting(family, tmp_path):
    lm = loaded(family)
    decoding = Decoding(5, 0.7, other={"repetition_penalty": 1.3, "top_k": 5}, logprobs=True)
    request, inputs = own_request(lm, tmp_path, decoding)
    request = request.seeded()
    ((reply,),) = answered(lm, [request])
    torch.manual_seed(request.args[1]["seed"])
    output = lm.model.generate(
        **inputs,
        **decoding.other,
        do_sample=True,
        temperature=0.7,
        max_new_tokens=5,
        output_logits=True,
        return_dict_in_generate=True,
    )
    assert "".join(token.text for token in reply.tokens) == reply.text
    steps = zip(reply.tokens, output.sequences[0, -5:], output.logits, strict=True)
    for token, chosen, logits in steps:
        expected = logits[0].log_softmax(-1)
        top = expected.topk(TOP_LOGPROBS)
        assert token.logprob == pytest.approx(float(expected[chosen]), abs=1e-4)
        assert [p for _, p in token.top_logprobs] == pytest.approx(top.values.tolist(), abs=1e-4)
        assert token.top_logprobs[0][0] == lm.tok_decode([int(top.indices[0])])


def test_a_task_gets_the_stock_backends_follow_ups_without_encoding_an_image_again(generated):
    from lm_eval.models.hf_vlms import HFMultimodalLM

    lm = loaded("gemma3")
    stock = HFMultimodalLM(lm.pretrained, device=str(lm.device), dtype="float32")

    def turns(model):
        # A stop string ends each reply, since one that is cut off gets no follow-up.
        settings = {"max_gen_toks": 30, "until": list("aeiouAEIOU")}
        with without_overheads():
            results = evaluate(
                None, generated, "climateviz_ct", model=model, limit=3, gen_kwargs=settings
            )
        return [(line["resps"], line["follow_up"]) for line in results["samples"]["climateviz_ct"]]

    with spy(type(lm.model.model), "get_image_features") as tower:
        ours = turns(lm)
    assert ours == turns(stock)
    assert any(follow_up is not None for _, follow_up in ours)
    assert sum(len(call.kwargs["pixel_values"]) for call in tower.call_args_list) <= 3
