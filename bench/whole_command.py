"""The whole `lm_eval` command, start-up included, on the cached backend and on `hf-multimodal`.

python bench/whole_command.py ARGUMENTS_FOR_LM_EVAL...

Give everything but --model. The cached backend runs first, so it pays for any generated data.
"""

import sys

from workload import measure


def main(*arguments: str) -> None:
    for model in ("hf-multimodal-cached", "hf-multimodal"):
        seconds, megabytes = measure("lm_eval", "--model", model, *arguments)
        print(f"{model:21} {seconds:7.1f} s {megabytes:6.0f} MB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
