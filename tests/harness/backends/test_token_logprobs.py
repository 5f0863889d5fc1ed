"""Tokens join up to their reply, with both kinds of tokenizer."""

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from lm_eval_claimtasks.core.reply import Token
from lm_eval_claimtasks.engines.token_logprobs import Logprobs, decode_tokens, tokens_within

WORDS = "a claim is Supported or Refuted"


def trained(splitter, decoder, alphabet):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = splitter, decoder
    trainer = trainers.BpeTrainer(special_tokens=["</s>"], initial_alphabet=alphabet)
    core.train_from_iterator([WORDS], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")


def byte_level():
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return trained(splitter, decoders.ByteLevel(), splitter.alphabet())


def sentencepiece():
    return trained(pre_tokenizers.Metaspace(), decoders.Metaspace(), list("✅北é"))


@pytest.mark.parametrize("make", [byte_level, sentencepiece])
def test_split_characters_and_leading_spaces(make):
    tokenizer, text = make(), "a claim ✅ 北é is Supported"
    ids = [*tokenizer.encode(text), tokenizer.eos_token_id]
    (other,) = tokenizer.encode(" Refuted")
    steps = len(ids)
    logprobs = Logprobs([-0.5] * steps, [[each, other] for each in ids], [[-0.5, -1.0]] * steps)
    *tokens, end = decode_tokens(tokenizer, ids, logprobs)
    assert "".join(token.text for token in tokens) == text and end.text == ""
    assert tokens[-1].text == " Supported"
    assert list(tokens[-1].top_logprobs) == [(" Supported", -0.5), (" Refuted", -1.0)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No. Yes", [("No", 0), (".", 1), (" Yes", 2)]),
        ("Yes", [("Yes", 4)]),
        ("No. Y", [("No", 0), (".", 1), (" Y", 2)]),
        ("", []),
    ],
)
def test_reasoning_and_stop_sequences_are_left_out(text, expected):
    pieces = ["No", ".", " Yes", "</think>", " Yes\n"]
    tokens = [Token(piece, step, ()) for step, piece in enumerate(pieces)]
    assert [(token.text, token.logprob) for token in tokens_within(tokens, text)] == expected
