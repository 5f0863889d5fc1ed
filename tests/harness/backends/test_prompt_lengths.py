"""An over-long prompt is refused at exactly the length at which the backend would cut it."""

import types
from pathlib import Path
from unittest import mock

import pytest
import tiny_models
from cached_cases import GREEDY, image, load, model_folder, request
from lm_eval.models.openai_completions import LocalChatCompletion, LocalCompletionsAPI

from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.harness.backends.lengths import LengthCheck, fit_image, refuse_overlong
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.requests.visuals import Visuals

REPLY = GREEDY["max_gen_toks"]
SIZES = [(120, 70), (33, 200), (400, 400), (20, 20), (300, 40)]


def undecodable(*sizes):
    return Visuals(Picture(Path("absent.png"), f"digest of {size}", size) for size in sizes)


def assert_limit_is_exact(lm, requests, tokens, attribute="_max_length"):
    setattr(lm, attribute, tokens + REPLY)
    refuse_overlong(lm, requests)
    setattr(lm, attribute, tokens + REPLY - 1)
    with pytest.raises(ClaimTasksError, match=f"some_task, document 7: {tokens:,} prompt tokens"):
        refuse_overlong(lm, requests)


def stock_length(lm, context, sizes):
    images = [fit_image(lm, image(0, size)) for size in sizes]
    return lm.tok_batch_multimodal_encode([context], [images])["input_ids"].shape[1]


@pytest.mark.parametrize("family", ["idefics3", "llava", "qwen2_vl", "internvl", "gemma3"])
def test_image_tokens_are_counted_without_decoding(family):
    lm = load(family)
    assert lm.max_length == tiny_models.CONTEXT
    for sizes in [*([size] for size in SIZES), SIZES]:
        each = request(lm, "\n<image>\nthe text" * len(sizes), undecodable(*sizes))
        assert_limit_is_exact(lm, [each], stock_length(lm, each.args[0], sizes))


def test_size_options_and_plain_images_without_a_chat_template():
    lm = load("qwen2_vl", image_max_side=48)
    each = request(lm, "<image> text", [image(0, (400, 400))], chat=False)
    assert_limit_is_exact(lm, [each], stock_length(lm, each.args[0], [(400, 400)]))


def test_a_backend_shaped_like_vllm_vlm():
    local = load("idefics3")
    each = request(local, "<image>\ntext", undecodable(SIZES[0]))
    shared = "tokenizer processor tok_encode chat_applied max_images max_gen_toks"
    options = "image_width image_height image_max_side"
    lm = types.SimpleNamespace(
        **{name: getattr(local, name) for name in f"{shared} {options}".split()}
    )
    assert_limit_is_exact(lm, [each], stock_length(local, each.args[0], SIZES[:1]), "max_length")


@pytest.mark.parametrize(
    "options", [{"max_pixels": 4000}, {"min_pixels": 20000, "max_pixels": 30000}]
)
def test_vllms_processor_arguments_count(options):
    lm, told = load("qwen2_vl"), load("qwen2_vl", **options)
    lm.model_args = {"mm_processor_kwargs": options}
    each = request(lm, "<image>\ntext", undecodable((400, 400)))
    tokens = stock_length(told, each.args[0], [(400, 400)])
    assert tokens != stock_length(lm, each.args[0], [(400, 400)])
    assert_limit_is_exact(lm, [each], tokens)


def test_text_requests_locally_and_through_a_tokenising_api():
    local = load("llava")
    each = request(local, "the 北極 " * 20, None, chat=False)
    assert_limit_is_exact(local, [each], len(local.tok_encode(each.args[0])))
    api = LocalCompletionsAPI(model=model_folder("llava"), tokenizer_backend="huggingface")
    assert_limit_is_exact(api, [each], len(api.tok_encode(each.args[0])), "max_length")


def test_a_backend_without_a_tokenizer_is_not_checked():
    each = request(None, "word " * 5000, None, chat=False)
    assert refuse_overlong(LocalChatCompletion(model="any"), [each]) is None


@pytest.mark.parametrize("max_length", [None, 30])
def test_a_clear_verdict_on_many_sizes_needs_few_processor_calls(max_length):
    lm = load("qwen2_vl", max_length=max_length)
    requests = [request(lm, "<image>" + "x" * 50, undecodable((40 + n, 90))) for n in range(200)]
    for number, each in enumerate(requests):
        each.doc_id = number
    call = type(lm.processor).__call__
    with mock.patch.object(type(lm.processor), "__call__", autospec=True, side_effect=call) as spy:
        if max_length:
            with pytest.raises(ClaimTasksError, match=r"(?s)\(200\).*195 more.*max_gen_toks"):
                refuse_overlong(lm, requests)
        else:
            refuse_overlong(lm, requests)
    assert spy.call_count <= 4


def test_one_more_prompt_on_a_known_image_needs_no_processor_call():
    lm = load("qwen2_vl")
    check, each = LengthCheck(lm), request(lm, "<image>", undecodable(SIZES[0]))
    check.refuse_overlong([each])
    with mock.patch.object(type(lm.processor), "__call__", side_effect=AssertionError) as spy:
        check.refuse_overlong([each])
    assert not spy.called


def test_a_bos_that_the_template_wrote_counts_once():
    lm = load("llava")
    prompt, pictures = "<s><image>text", undecodable(SIZES[0]).pictures
    each = Request.of({}, prompt, Decoding(REPLY), pictures, ("some_task", 7, 1), chat=True)
    assert_limit_is_exact(lm, [each], stock_length(lm, prompt, SIZES[:1]) - 1)
