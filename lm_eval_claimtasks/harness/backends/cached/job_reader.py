"""Read the harness's requests into the engine's jobs, by the rules of the stock backend."""

from collections.abc import Callable
from typing import Any

import torch
from lm_eval.models.utils import handle_stop_sequences, has_bos_prefix, normalize_gen_kwargs
from lm_eval.models.utils_hf import stop_sequences_criteria
from more_itertools import always_iterable
from PIL import Image

from lm_eval_claimtasks.engines.adapters.model_settings import default_generation_settings
from lm_eval_claimtasks.engines.pixels import pixel_digest
from lm_eval_claimtasks.engines.vlm.jobs import (
    CannotShare,
    GenerationRules,
    ImageSource,
    Job,
    Sampling,
)
from lm_eval_claimtasks.harness.backends.lengths import fit_image, processor_text
from lm_eval_claimtasks.harness.backends.special_tokens import omits_special_tokens
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.requests.visuals import Visuals

# The generation settings that the engine applies, and those that cannot change a reply.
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
        self._rules: dict[tuple[str, bool], GenerationRules] = {}
        # Holding the image keeps its id from being used again.
        self._digests: dict[int, tuple[Image.Image, str]] = {}

    def read(self, index: int, request: Any) -> Job:
        """Raises CannotShare for what only the stock backend can do."""
        lm = self._lm
        text, gen_kwargs, *extras = request.args
        options = dict(gen_kwargs)
        seed = options.pop("seed", None)
        rules = self._rules_for(options, has_images=bool(extras))
        if rules.sampling and seed is None:
            seed = torch.randint(2**62, ())  # From the generator that the harness has seeded.
        images: tuple[ImageSource, ...] = ()
        prefix_key = None
        if extras:
            images = tuple(self._sources(*extras)[: lm.max_images])
            text, token = processor_text(lm, text), lm.processor.image_token
            if not images or text.count(token) != len(images):
                raise CannotShare(f"a prompt does not hold one {token} for each image")
            prefix_key = hash(text.rpartition(token)[0]), images[:-1]
        return Job(
            index=index,
            text=text,
            images=images,
            add_special_tokens=self._adds_special_tokens(request, has_images=bool(extras)),
            rules=rules,
            seed=int(seed or 0),
            prefix_key=prefix_key,
            logprobs=isinstance(request, Request) and request.decoding.logprobs,
        )

    def _adds_special_tokens(self, request: Any, has_images: bool) -> bool:
        lm = self._lm
        if omits_special_tokens(lm, request):
            return False
        if has_images:
            return True
        if has_bos_prefix(request.args[0], lm.tokenizer.bos_token):
            return False
        return lm.add_bos_token is None or bool(lm.add_bos_token)

    def _rules_for(self, options: dict[str, Any], has_images: bool) -> GenerationRules:
        key = repr(options), has_images
        if key not in self._rules:
            if not has_images:
                options = _text_options(self._lm, options)
            self._rules[key] = _rules(self._lm, options)
        return self._rules[key]

    def _sources(self, extras: Any) -> list[ImageSource]:
        if isinstance(extras, Visuals):
            return [self._source(picture.key, picture.open) for picture in extras.pictures]
        return [self._source(self._digest(image), image.copy) for image in extras["visual"]]

    def _source(self, key: str, decode: Callable[[], Image.Image]) -> ImageSource:
        def fitted() -> Image.Image:
            image = fit_image(self._lm, decode())
            return image.convert("RGB") if self._lm.rgb else image

        return ImageSource(key, fitted)

    def _digest(self, image: object) -> str:
        if not isinstance(image, Image.Image):
            raise CannotShare(f"an image is given as {type(image).__name__}")
        if id(image) not in self._digests:
            self._digests[id(image)] = image, pixel_digest(image)
        return self._digests[id(image)][1]


def _text_options(lm: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Stock normalises the options of a request without images, and of no other."""
    if lm.mixed_precision_dtype is not None:
        raise CannotShare("mixed_precision_dtype is set")
    return dict(normalize_gen_kwargs(options, lm.max_gen_toks))


def _rules(lm: Any, options: dict[str, Any]) -> GenerationRules:
    settings = lm.model.generation_config.to_diff_dict()
    settings.pop("max_length", None)  # The harness always overrides the model's.
    settings |= {"temperature": 0.0} | options
    if options.get("do_sample") is None and not settings["temperature"]:
        settings["do_sample"] = False
    neutral = default_generation_settings()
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
    return GenerationRules(
        max_tokens=int(
            settings.get("max_new_tokens") or settings.get("max_gen_toks", lm.max_gen_toks)
        ),
        end_ids=frozenset(always_iterable(settings.get("eos_token_id"))),
        stops=tuple((criterion.sequence, criterion.sequence_id_len) for criterion in criteria),
        repetition_penalty=float(settings["repetition_penalty"] or 1.0),
        sampling=_sampling(settings) if settings["do_sample"] else None,
    )


def _sampling(settings: dict[str, Any]) -> Sampling:
    if not settings["temperature"]:
        raise CannotShare("the requests ask for sampling at temperature 0")

    def below_one(name: str) -> float | None:
        value = settings[name]
        return float(value) if value is not None and value < 1 else None

    return Sampling(
        float(settings["temperature"]),
        settings["top_k"] or None,
        below_one("top_p"),
        settings.get("min_p"),
        below_one("typical_p"),
    )
