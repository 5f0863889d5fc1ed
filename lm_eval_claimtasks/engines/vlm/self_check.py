"""Compare the engine with the model's own `generate` on one job, before trusting its replies.

The tests do this for every family, but on a CPU. Other devices take other kernels.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lm_eval_claimtasks.engines import memory
from lm_eval_claimtasks.engines.vlm.engine import Engine
from lm_eval_claimtasks.engines.vlm.jobs import CannotShare, GenerationRules, Job
from lm_eval_claimtasks.engines.vlm.sequences import TokenSequence

TESTED_DEVICE = "cpu"
# Enough decode steps for a CUDA graph to be captured and replayed.
_NEW_TOKENS = 6
# Of logprobs, as a share of their standard deviation. A wrong mask or state gives about 1.
_TOLERANCE_32_BIT = 0.01
_TOLERANCE_16_BIT = 0.2


def check_against_generate(model: Any, processor: Any, job: Job) -> None:
    """Raise CannotShare unless the engine gives the logprobs that `generate` does."""
    first = replace(job, index=0, rules=GenerationRules(_NEW_TOKENS), logprobs=True)
    # The second job copies the first one's prompt as its prefix.
    second = replace(first, index=1, text=job.text + " The answer is")
    engine = Engine(model, processor, max_sequences=2)
    engine.submit(first)
    engine.submit(second)
    try:
        sequences = [sequence for _, sequence in engine.run()]
        memory.release_unused()  # The trial's KV cache took most of the free memory.
        error = np.max([_largest_error(model, processor, sequence) for sequence in sequences])
    except CannotShare:
        raise
    except Exception as failure:  # Code that has not run on this device may fail in any way.
        if memory.is_out_of_memory(failure):
            raise memory.NoRoom(str(failure)) from failure
        cause = str(failure).partition("\n")[0]
        raise CannotShare(f"a trial of the engine on {model.device} failed: {cause}") from failure
    tolerance = _TOLERANCE_32_BIT if model.dtype == torch.float32 else _TOLERANCE_16_BIT
    if np.isnan(error) or error > tolerance:
        raise CannotShare(f"a trial of the engine on {model.device} did not match `generate`")


def _largest_error(model: Any, processor: Any, sequence: TokenSequence) -> float:
    """Over the sequence's steps, with `generate` made to write the same tokens."""
    job = sequence.job
    inputs = processor(
        text=[job.text],
        images=[image.open() for image in job.images] or None,
        add_special_tokens=job.add_special_tokens,
        return_tensors="pt",
    ).to(model.device, model.dtype)
    prompt_length = inputs["input_ids"].shape[1]
    output = model.generate(
        **inputs,
        do_sample=False,
        use_cache=True,
        max_new_tokens=_NEW_TOKENS,
        prefix_allowed_tokens_fn=lambda _, ids: [sequence.generated[len(ids) - prompt_length]],
        output_logits=True,
        return_dict_in_generate=True,
    )
    errors = []
    # `generate` may stop sooner, at an end token.
    for logits, step in zip(output.logits, sequence.logprobs, strict=False):
        expected = logits[0].float().log_softmax(-1).cpu().numpy()
        errors.append(np.abs(step.top_logprobs - expected[step.top_ids]).mean() / expected.std())
    return float(np.max(errors))
