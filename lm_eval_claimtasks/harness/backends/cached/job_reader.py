"""Read the harness's requests into the engine's jobs, by the rules of the stock backend."""

import hashlib
from collections.abc import Callable
from typing import Any

import torch
from lm_eval.models.utils import handle_stop_sequences, has_bos_prefix, normalize_gen_kwargs
from lm_eval.models.utils_hf import stop_sequences_criteria
from PIL import Image
from transformers import GenerationConfig

from lm_eval_claimtasks.engines.vlm.jobs import Job, Rules, Sampling, Source
from lm_eval_claimtasks.engines.vlm.support import CannotShare
from lm_eval_claimtasks.harness.backends.lengths import fit_image, processor_text
from lm_eval_claimtasks.harness.requests.visuals import Visuals

_APPLIED = {
    *("until", "max_gen_toks", "max_new_tokens", "eos_token_id", "repetition_penalty"),
    *("do_sample", "temperature", "top_k", "top_p", "min_p", "typical_p"),
}
_NO_EFFECT = {
    *("bos_token_id", "pad_token_id", "use_cache", "output_attentions", "output_hidden_states"),
    *("transformers_version", "_from_model_config", "attn_implementation"),
}


class JobReader:
    """Reads one list of requests, digesting each image and each set of options once."""

    def __init__(self, lm: Any) -> None:
        self._lm = lm
        self._rules: dict[tuple[str, bool], Rules] = {}
        # Holding the image keeps its id from being used again.
        self._digests: dict[int, tuple[Image.Image, str]] = {}

    def read(self, index: int, request: Any) -> Job:
        """Raises CannotShare for what only the stock backend can do."""
        lm, (context, gen_kwargs, *extras) = self._lm, request.args
        options = dict(gen_kwargs)
        seed = options.pop("seed", None)
        if (kind := (repr(options), not extras)) not in self._rules:
            self._rules[kind] = _rules(lm, options if extras else _text_options(lm, options))
        rules = self._rules[kind]
        if rules.sampling and seed is None:
            seed = torch.randint(2**62, ())  # From the generator that the harness has seeded.
        seed = int(seed or 0)
        if not extras:
            has_bos = has_bos_prefix(context, lm.tokenizer.bos_token)
            add_bos = not has_bos and (lm.add_bos_token is None or bool(lm.add_bos_token))
            return Job(index, context, (), add_bos, rules, seed, lead=None)
        images = tuple(self._sources(*extras)[: lm.max_images])
        text, token = processor_text(lm, context), lm.processor.image_token
        if not images or text.count(token) != len(images):
            raise CannotShare(f"a prompt does not hold one {token} for each image")
        lead = hash(text.rpartition(token)[0]), images[:-1]
        return Job(index, text, images, True, rules, seed, lead)

    def _sources(self, extras: Any) -> list[Source]:
        if isinstance(extras, Visuals):
            return [self._source(picture.key, picture.open) for picture in extras.pictures]
        return [self._source(self._digest(image), image.copy) for image in extras["visual"]]

    def _source(self, key: str, decode: Callable[[], Image.Image]) -> Source:
        def fitted() -> Image.Image:
            image = fit_image(self._lm, decode())
            return image.convert("RGB") if self._lm.rgb else image

        return Source(key, fitted)

    def _digest(self, image: object) -> str:
        if not isinstance(image, Image.Image):
            raise CannotShare(f"an image is given as {type(image).__name__}")
        if id(image) not in self._digests:
            digest = hashlib.sha256(image.tobytes())
            form = image.mode, image.size, image.getpalette(), image.info.get("transparency")
            digest.update(repr(form).encode())
            self._digests[id(image)] = image, digest.hexdigest()
        return self._digests[id(image)][1]


def _text_options(lm: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Stock treats requests without images in a way of their own."""
    if lm.mixed_precision_dtype is not None:
        raise CannotShare("mixed_precision_dtype is set")
    return dict(normalize_gen_kwargs(options, lm.max_gen_toks))


def _rules(lm: Any, options: dict[str, Any]) -> Rules:
    settings = lm.model.generation_config.to_diff_dict()
    settings.pop("max_length", None)  # The harness always overrides the model's.
    settings |= {"temperature": 0.0} | options
    if options.get("do_sample") is None and not settings["temperature"]:
        settings["do_sample"] = False
    neutral = GenerationConfig._get_default_generation_params()
    neutral |= {"cache_implementation": "hybrid", "max_length": None}
    for name in sorted(settings.keys() - _APPLIED - _NO_EFFECT):
        if settings[name] not in (None, neutral.get(name)):
            raise CannotShare(f"generation uses {name}={settings[name]!r}")
    settings = neutral | settings
    until = settings.get("until")
    until = handle_stop_sequences(
        list(until) if isinstance(until, list) else until,
        eos=lm.tok_decode(lm.eot_token_id, skip_special_tokens=False),
    )
    criteria = stop_sequences_criteria(lm.tokenizer, until, 0, 1)
    ends = settings.get("eos_token_id")
    return Rules(
        int(settings.get("max_new_tokens") or settings.get("max_gen_toks", lm.max_gen_toks)),
        frozenset([ends] if isinstance(ends, int) else ends or ()),
        tuple((criterion.sequence, criterion.sequence_id_len) for criterion in criteria),
        float(settings["repetition_penalty"] or 1.0),
        _sampling(settings) if settings["do_sample"] else None,
    )


def _sampling(settings: dict[str, Any]) -> Sampling:
    if not settings["temperature"]:
        raise CannotShare("the requests ask for sampling at temperature 0")

    def share(name: str) -> float | None:
        return None if (value := settings[name]) is None or value >= 1 else float(value)

    return Sampling(
        float(settings["temperature"]),
        settings["top_k"] or None,
        share("top_p"),
        settings.get("min_p"),
        share("typical_p"),
    )
