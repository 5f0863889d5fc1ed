"""The benchmarks of the pack, found by their folders."""

import importlib
import pkgutil
from functools import cache

from lm_eval_claimtasks.core.benchmarks import Benchmark

_PACKAGE = "lm_eval_claimtasks.benchmarks"


@cache
def benchmark_names() -> list[str]:
    folders = importlib.import_module(_PACKAGE).__path__
    return [each.name for each in pkgutil.iter_modules(folders) if each.ispkg]


def benchmark_named(name: str) -> Benchmark:
    found: Benchmark = importlib.import_module(f"{_PACKAGE}.{name}.benchmark").BENCHMARK
    return found
