"""A server that cuts a prompt to its context window, and answers all the same."""

import json

import pytest

from tests.fakes import chunk, events

LINE = "the quick brown fox jumps over a dog "


def serve(project, lengths, count, **about):
    """`count` gives the tokens that the server reports."""

    def answer(body):
        whole = sum(len(turn["content"]) for turn in body["messages"]) // 4
        usage = {"prompt_tokens": count(whole), "completion_tokens": 1}
        return 200, {}, events(chunk("stop", content="7") | {"usage": usage} | about)

    project.server.answer = answer
    cases = [{"input": (LINE * length)[:length], "expected": 7} for length in lengths]
    (project.folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))


@pytest.mark.parametrize(
    ("lengths", "window"),
    [
        ((72_000, 108_000, 144_000), 2050),
        ((10_000, 11_000, 12_000), 2050),
        ((72_000, 108_000, 144_000), 3000),
    ],
)
def test_a_prompt_that_was_cut_is_unsupported_and_check_warns(project, lengths, window):
    serve(project, (80, 800, *lengths), lambda whole: min(whole, window))
    assert f"cut the prompt to {window:,} tokens; raise its context" in project.cli("check").err
    run = json.loads(project.cli("run", "m", "--json").out)
    assert (run["graded"], run["unsupported"]) == (2, 3)


@pytest.mark.parametrize("concurrency", [1, 8])
def test_any_cut_to_any_window_is_seen_on_ones_own_server(project, concurrency):
    lengths = (*range(2000, 11_600, 400), 12_100, 13_000, 15_000)
    serve(project, lengths, lambda whole: min(whole, 3000), system_fingerprint="fp_ollama")
    project.endpoint["concurrency"] = concurrency
    project.save()
    run = project.run()
    assert (run["graded"], run["unsupported"]) == (24, 3)
    assert len(project.server.requests) < 2 * len(lengths)


def test_a_cut_is_seen_where_the_count_varies_with_the_prompt(project):
    serve(project, (80, 800, 72_000, 108_000), lambda whole: min(whole, 1024 + whole % 1024))
    assert project.run()["unsupported"] == 2


@pytest.mark.parametrize(
    ("length", "count"),
    [(12_000, lambda whole: whole - 2600), (8192 + 3, lambda whole: whole)],
    ids=["cached tokens are left out", "the count is round by chance"],
)
def test_a_count_that_grows_with_the_prompt_is_no_cut(project, length, count):
    serve(project, [length], count)
    project.endpoint["concurrency"] = 1
    project.save(repeats=3)
    assert project.run()["graded"] == 3
    assert len(project.server.requests) == 3 + 1
