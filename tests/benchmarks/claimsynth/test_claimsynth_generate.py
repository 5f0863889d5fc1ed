import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from claimsynth_undrawn import undrawn
from PIL import Image

from lm_eval_claimtasks.benchmarks.claimsynth.generate import (
    MAX_CHARTS,
    VERSION,
    climate_rows,
    generate,
)
from lm_eval_claimtasks.core.errors import ClaimTasksError

CHARTS = 3
# No main guard, as in many users' scripts.
SCRIPT = f"""
import sys
from pathlib import Path
from lm_eval_claimtasks.benchmarks.claimsynth.generate import climate_rows, generate
climate_rows("test", 1, 0)
assert "matplotlib" not in sys.modules
import matplotlib
before = list(dict.items(matplotlib.rcParams))
generate(Path(sys.argv[1]), {CHARTS})
assert list(dict.items(matplotlib.rcParams)) == before
assert "matplotlib.pyplot" not in sys.modules
"""
UNUSUAL_STYLE = """
font.family: monospace
font.size: 30
font.weight: bold
text.usetex: True
text.color: red
text.antialiased: False
text.hinting: no_hinting
markers.fillstyle: none
lines.linewidth: 9
path.sketch: 5, 50, 2
path.simplify_threshold: 1
path.snap: False
savefig.dpi: 20
"""


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def marker(folder):
    return json.loads((folder / "generated.json").read_text())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("claimsynth") / "new" / "folder"
    generate(folder, CHARTS)
    return folder


@pytest.fixture
def start(tmp_path):
    script, started = tmp_path / "script.py", []
    script.write_text(SCRIPT)

    def run(folder, **environment):
        command = [sys.executable, script, folder]
        started.append(subprocess.Popen(command, env=os.environ | environment))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.wait()


def test_the_folder_holds_every_file(finished):
    recipe = {"generator": "claimsynth", "version": VERSION, "seed": 0, "charts": CHARTS}
    assert marker(finished) == recipe | {"complete": True}
    written, expected = contents(finished), undrawn(0, CHARTS).files
    assert written.keys() == {"generated.json", "generated_checksums.json", *expected}
    for name, content in expected.items():
        if isinstance(content, str):
            assert written[name].decode() == content
        else:
            with Image.open(finished / name) as image:
                image.verify()
    pictures = [content for name, content in written.items() if name.endswith(".png")]
    assert len(set(pictures)) == len(pictures)


def test_the_same_arguments_again_write_nothing(finished):
    def times():
        return {path: path.stat().st_mtime_ns for path in (finished, *finished.rglob("*"))}

    before = times()
    generate(finished, CHARTS)
    assert times() == before


def test_a_killed_run_leaves_whole_files_and_is_finished_by_the_next(finished, start, tmp_path):
    folder, expected = tmp_path / "data", contents(finished)
    process = start(folder)
    while not any(folder.glob("climateviz/charts/*.png")):
        assert process.poll() is None
        time.sleep(0.005)
    process.kill()
    process.wait()
    assert marker(folder)["complete"] is False
    for name, content in contents(folder).items():
        assert name.endswith((".tmp", "generated.json")) or content == expected[name]
    (folder / "climateviz/charts" / f".{'a1' * 16}.tmp").write_bytes(b"half")
    (folder / ".notes.tmp").write_bytes(b"mine")
    generate(folder, CHARTS)
    assert contents(folder) == expected | {".notes.tmp": b"mine"}


def test_two_processes_with_a_matplotlibrc_of_their_own_write_the_same(finished, start, tmp_path):
    (style := tmp_path / "matplotlibrc").write_text(UNUSUAL_STYLE)
    folder = tmp_path / "data"
    processes = [start(folder, MATPLOTLIBRC=str(style), PYTHONHASHSEED=seed) for seed in "12"]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert contents(folder) == contents(finished)


def test_a_picture_that_cannot_be_saved_leaves_the_folder_unfinished(tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Image.Image, "save", full_disk)
    with pytest.raises(ClaimTasksError, match="No space left"):
        generate(tmp_path, CHARTS)
    assert marker(tmp_path)["complete"] is False


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("climateviz/ClimateViz_test.csv", "real", "not generated here"),
        ("sciclaimeval/data/dev_task1_release.json", "[]", "not generated here"),
        ("climateviz", "a file", "not generated here"),
        ("generated.json", "[]", "not written by claimsynth"),
        ("generated.json", "{", "not valid JSON"),
    ],
)
def test_a_folder_with_other_data_is_refused_untouched(tmp_path, name, text, message):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text)
    before = set(tmp_path.rglob("*"))
    with pytest.raises(ClaimTasksError, match=message):
        generate(tmp_path, CHARTS)
    assert set(tmp_path.rglob("*")) == before
    assert (tmp_path / name).read_text() == text


@pytest.mark.parametrize("complete", [True, False])
@pytest.mark.parametrize("field", ["seed", "charts", "version"])
def test_a_folder_from_other_arguments_is_refused(finished, tmp_path, field, complete):
    found = marker(finished) | {field: 99, "complete": complete}
    (tmp_path / "generated.json").write_text(json.dumps(found))
    with pytest.raises(ClaimTasksError, match=f"{field} 99, not .* new folder"):
        generate(tmp_path, CHARTS)
    assert marker(tmp_path) == found


def test_a_read_only_folder_will_do_only_when_it_is_finished(finished, tmp_path):
    empty, done = tmp_path / "empty", tmp_path / "done"
    for folder in (empty, done):
        folder.mkdir()
    shutil.copy(finished / "generated.json", done)
    for folder in (empty, done):
        folder.chmod(0o555)
    generate(done, CHARTS)
    with pytest.raises(ClaimTasksError, match="read-only"):
        generate(empty, CHARTS)


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(ClaimTasksError, match="Cannot generate into"):
        generate(tmp_path / "file", CHARTS)


@pytest.mark.parametrize(
    ("charts", "seed"),
    [(0, 0), (-3, 0), (MAX_CHARTS + 1, 0), (6.0, 0), ("6", 0), (True, 0), (6, "0"), (6, None)],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, charts, seed):
    with pytest.raises(ClaimTasksError, match="whole number"):
        generate(tmp_path / "data", charts, seed)
    with pytest.raises(ClaimTasksError, match="whole number"):
        climate_rows("test", charts, seed)
    assert not any(tmp_path.iterdir())


def test_an_unknown_split_is_refused():
    with pytest.raises(ClaimTasksError, match="test, dev, train"):
        climate_rows("val", 6, 0)
