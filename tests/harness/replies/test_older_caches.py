"""What the released versions stored. Each is taken from the history, and writes its files anew."""

import io
import itertools
import json
import os
import re
import subprocess
import tarfile

import pytest
from chat_server import ChatServer, Raw, completion
from support import ROOT, about, claimtasks, command, evaluate, lm_eval_arguments, results_in

pytestmark = pytest.mark.slow

V0_1_0, V0_2_0 = "5acf8f1", "5fde38c"
TASK = "climateviz_ct"
RUN_EACH = """
import json, sys, lm_eval.evaluator, lm_eval.__main__
lm_eval.evaluator.add_env_info = lambda results: None
for sys.argv in json.loads(sys.argv[1]):
    try:
        lm_eval.__main__.cli_evaluate()
    except (SystemExit, Exception) as error:
        print(error, file=sys.stderr)
"""


def run_release(commit, folder, *commands):
    """All the `lm_eval` commands in one process. Returns what they logged."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode and not os.environ.get("CI"):
        pytest.skip(f"The history does not reach {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "release", filter="data")
    listed = json.dumps([[str(word) for word in words] for words in commands])
    environment = {"PYTHONPATH": str(folder / "release"), "OPENAI_API_KEY": "none"}
    return command("python", "-c", RUN_EACH, listed, env=environment, cwd=folder).stderr


def in_turn(*replies):
    turns = itertools.cycle(replies)
    return lambda _: next(turns)


def then_refusing(*replies):
    turns = iter(replies)
    return lambda _: next(turns, Raw({}, 400))


def first_turns(server):
    return [seen for seen in server.seen if len(seen.turns) == 1]


def test_what_0_1_0_stored_opens_whole_and_supplies_first_replies(server, generated, tmp_path):
    tasks = f"{TASK},sciclaimeval_test"
    server.answer = in_turn("support", "<ans>Refuted</ans>", "", "Hm.")
    output = "--log_samples", "--output_path", tmp_path / "run"
    with ChatServer(then_refusing("NEI", "NEI", "NEI")) as failing:
        said = run_release(
            V0_1_0,
            tmp_path,
            [*lm_eval_arguments(server, generated, tasks), "--use_cache", "c", *output],
            lm_eval_arguments(failing, generated, TASK, model_args={"max_retries": 1}),
        )
    assert about(results_in(tmp_path / "run"), TASK)["format"] == 1
    then = {}
    for task in tasks.split(","):
        (file,) = (tmp_path / "run").rglob(f"samples_{task}_*")
        for line in map(json.loads, file.read_text().splitlines()):
            then[task, line["doc"]["id"]] = line["resps"][0][0]

    def run(where, **more):
        where.seen.clear()
        return evaluate(where, generated, tasks, use_cache=str(tmp_path / "c"), **more)

    server.answer = lambda _: "refute"
    run(server, gen_kwargs="temperature=0.7", limit=1)
    assert len(first_turns(server)) == 2
    samples = run(server)["samples"]
    now = {(task, s["doc"]["id"]): s["resps"][0][0] for task in samples for s in samples[task]}
    assert now == {claim: text or "refute" for claim, text in then.items()}
    assert len(first_turns(server)) == list(then.values()).count("") > 0
    assert len(server.seen) > len(first_turns(server))
    run(server)
    assert server.seen == []
    with ChatServer() as other:
        run(other)
        assert len(first_turns(other)) == len(then)
    rescued = re.search(r"--use_cache (\S+rescued\S+\w)", said)[1]
    assert about(evaluate(server, generated, TASK, use_cache=rescued), TASK)["resumed"] == 3
    assert TASK in claimtasks("leaderboard", tmp_path / "run").stdout


def test_what_0_2_0_stored_supplies_first_replies_but_not_its_errors(
    server, generated, tmp_path, caplog, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    errors = [Raw({"detail": "Rate limit exceeded"}), completion(""), completion("No", "SAFETY")]
    at_the_limit = completion("It rises, and", usage=(10, 10**6))
    server.answer = in_turn("support", "Hm.", at_the_limit, *errors)
    with ChatServer(then_refusing("NEI", "NEI", "NEI")) as failing, ChatServer() as openai:
        reasoning = lm_eval_arguments(openai, generated, TASK, model_args={"model": "o3"})
        reasoning[reasoning.index("local-chat-completions")] = "openai-chat-completions"
        run_release(
            V0_2_0,
            tmp_path,
            [*lm_eval_arguments(server, generated, TASK), "--use_cache", "c"],
            lm_eval_arguments(failing, generated, TASK),
            [*reasoning, "--use_cache", "c"],
        )
        claims, cache = len(server.seen), str(tmp_path / "c")
        assert claims % 6 == 0

        server.seen.clear()
        server.answer = in_turn("refute", "")
        for _ in range(2):  # The new replies replace the errors, even where they are empty.
            results = evaluate(server, generated, TASK, use_cache=cache)
            assert len(first_turns(server)) == claims / 2
        assert results["results"][TASK]["cut_off_rate,none"] == pytest.approx(1 / 6)

        failing.answer = lambda _: "support"
        assert about(evaluate(failing, generated, TASK), TASK)["resumed"] == 0
        offered = re.search(r"3 of these replies .* --use_cache (\S+)", caplog.text)[1]
        assert about(evaluate(failing, generated, TASK, use_cache=offered), TASK)["resumed"] == 3

        more = {"model": "openai-chat-completions", "use_cache": cache}
        results = evaluate(openai, generated, TASK, None, {"model": "o3"}, **more)
        assert about(results, TASK)["resumed"] == claims == len(openai.seen)
        assert "temperature unset" in about(results, TASK)["choices"]
