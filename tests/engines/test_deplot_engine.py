import subprocess
import sys

import numpy as np
import pytest
import tiny_deplot
import torch
import transformers
from model_card import model_card_tables
from PIL import Image

from lm_eval_claimtasks.benchmarks.climateviz.chart_reading import extract_tables
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.engines import devices
from lm_eval_claimtasks.engines.deplot import DePlot
from lm_eval_claimtasks.engines.deplot_batch import ChartBatch
from lm_eval_claimtasks.files.images import Picture

pytestmark = pytest.mark.slow

MAX_TOKENS = 40


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(tiny_deplot.build(tmp_path_factory.mktemp("deplot")))


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Of many shapes, so that they fill different numbers of patches."""
    folder, rng = tmp_path_factory.mktemp("charts"), np.random.default_rng(0)
    for number in range(10):
        blocks = Image.fromarray(rng.integers(0, 256, (4, 4, 3), dtype=np.uint8))
        blocks.resize(rng.integers(200, 900, 2).tolist()).save(folder / f"{number}.bmp")
    return [Picture.check(path) for path in sorted(folder.iterdir())]


@pytest.fixture(scope="module")
def expected(model, pictures):
    tables = model_card_tables(pictures, model, MAX_TOKENS)
    assert len(set(tables)) > len(tables) // 2
    assert {cut for _, cut in tables} == {True, False}
    assert any("<0x0A>" in table for table, _ in tables)
    return [(index, *table) for index, table in enumerate(tables)]


@pytest.mark.parametrize("batch_size", [None, 1, 3])
def test_tables_equal_generate(model, pictures, expected, batch_size):
    assert sorted(extract_tables(pictures, model, batch_size, MAX_TOKENS)) == expected


def test_a_table_that_ends_on_its_last_token_is_not_cut(model, pictures, expected):
    index, table, _ = min(expected, key=lambda found: (found[2], len(found[1])))
    deplot = DePlot(model)
    for limit in range(1, MAX_TOKENS):
        [(_, found, cut)] = deplot.read([pictures[index]], None, limit)
        assert [(found, cut)] == model_card_tables([pictures[index]], model, limit)
        if not cut:
            break
    assert found == table


def test_a_table_comes_before_later_charts_are_opened(model, pictures, monkeypatch):
    opened, real_open = [], Picture.open
    monkeypatch.setattr(Picture, "open", lambda self: opened.append(self) or real_open(self))
    next(extract_tables(pictures, model, 2, MAX_TOKENS))
    assert set(pictures[:2]) <= set(opened) <= set(pictures[:4])


def test_a_gpu_that_fills_up_loses_and_repeats_no_table(
    model, pictures, expected, monkeypatch, caplog
):
    sizes, start, add = [], ChartBatch.__init__, ChartBatch.add

    def start_and_note(self, model, size, *limits):
        sizes.append(size)
        start(self, model, size, *limits)

    def add_until_full(self, item):
        if item[0] == 5 and len(sizes) <= 3:
            raise torch.OutOfMemoryError
        return add(self, item)

    monkeypatch.setattr(devices, "best_device", lambda: torch.device("cpu", 0))
    monkeypatch.setattr("gc.collect", lambda: None)
    monkeypatch.setattr(ChartBatch, "__init__", start_and_note)
    monkeypatch.setattr(ChartBatch, "add", add_until_full)
    assert sorted(extract_tables(pictures, model, 4, MAX_TOKENS)) == expected
    assert "using the CPU" in caplog.text
    assert sizes == [4, 2, 1, 4]


def test_a_missing_or_wrong_model_is_named(tmp_path, pictures):
    with pytest.raises(ClaimTasksError, match=r"absent.*could not be loaded"):
        extract_tables(pictures, str(tmp_path / "absent"))
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(ClaimTasksError, match="not a Pix2Struct"):
        extract_tables(pictures, str(tmp_path))


@pytest.mark.parametrize("option", ["batch_size", "max_tokens"])
def test_a_limit_of_zero_is_refused(model, pictures, option):
    with pytest.raises(ClaimTasksError, match="1 or more"):
        extract_tables(pictures, model, **{option: 0})


def test_without_torch_the_module_imports_and_says_what_to_install():
    script = """
import sys
sys.modules["torch"] = None
from lm_eval_claimtasks.benchmarks.climateviz.chart_reading import extract_tables
print(list(extract_tables([])))
extract_tables(["a chart"])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[]\n"
    assert "ClaimTasksError: DePlot needs torch" in done.stderr
