import copy
import math
from uuid import uuid4

import pytest

from monitor.errors import InputError
from monitor.transfer.result_files import ResultFiles
from tests.transfer.reading import FILES, find, loaded, read, refusal, written


def log_of(count=1):
    """With copies of one sample that passed."""
    log = loaded("capitals-backwards.json")
    log["samples"] = [copy.deepcopy(log["samples"][-1]) for _ in range(count)]
    log["results"]["total_samples"] = count
    return log


def numbered(log):
    for number, sample in enumerate(log["samples"], 1):
        sample["id"] = number
    return log


def start_of(sample):
    return next(one for one in sample["events"] if "sample" in one)["sample"]


def test_statuses_epochs_and_figures():
    run = read("capitals.eval")
    lands = ("France", "Peru", "Chad", "Tuvalu", "Atlantis")
    assert [(find(run, land).status, find(run, land).correct) for land in lands] == [
        *(("ok", True), ("ok", False), ("refused", False), ("truncated", False), ("error", None))
    ]
    assert [one.repeat for one in run.results] == [0, 1] * 5
    france = find(run, "France")
    assert (france.output, france.category, france.served_model) == (
        "Paris",
        "europe",
        "small-0613",
    )
    assert (france.input_tokens, france.output_tokens, france.reply_scan) == (20, 5, 0)
    assert (france.cost_usd, run.spent_usd) == pytest.approx((0.03, 0.24))
    assert france.latency_ms > 20
    case = run.cases[france.case_hash]
    assert [turn["content"] for turn in case.messages] == [
        "Be brief.",
        "What is the capital of France?",
    ]
    assert case.expected == "Paris"
    assert find(run, "Atlantis").error == "Error code: 400 - the model is not available"
    assert (run.config.model, run.config.evalset) == ("openai-api/local/small", "capitals")


@pytest.mark.parametrize(
    "names", [("capitals.eval", "capitals-backwards.json"), ("choices-1.eval", "choices-2.eval")]
)
def test_shuffled_samples_and_choices_pair(names):
    one, other = map(read, names)
    assert {(r.case, r.case_hash) for r in one.results} == {
        (r.case, r.case_hash) for r in other.results
    }
    assert one.config.setup == other.config.setup
    assert one.content_hash != other.content_hash


def test_the_prompt_is_in_the_setup_and_the_model_in_neither():
    first, edited, large = map(
        read, ("capitals.eval", "capitals-edited.eval", "capitals-large.eval")
    )
    assert first.config.setup == large.config.setup != edited.config.setup
    assert len({find(run, "France").case_hash for run in (first, edited, large)}) == 1


@pytest.mark.parametrize("key", ["input", "target"])
def test_a_changed_question_is_a_new_case(tmp_path, key):
    log = log_of(2)
    log["samples"][1][key] = "another"
    assert len(read(written(tmp_path, log)).cases) == 2


def test_samples_that_differ_only_in_metadata_stay_apart(tmp_path):
    log = numbered(log_of(3))
    start_of(log["samples"][0])["metadata"] = {}
    results = read(written(tmp_path, log)).results
    assert sorted(one.repeat for one in results) == [0, 0, 1]
    assert len({one.case for one in results}) == 2


def test_the_order_of_keys_and_the_spelling_of_numbers_change_nothing(tmp_path):
    log = dict(reversed(loaded("capitals-backwards.json").items()))
    for sample in log["samples"]:
        sample["id"] = float(sample["id"])
    assert read(written(tmp_path, log)) == read("capitals-backwards.json")


def test_several_scorers_and_a_judge():
    run = read("judged.eval")
    peru, chad = find(run, "Peru"), find(run, "Chad")
    assert peru.correct is False
    assert peru.scores == {"includes": 0, "model_graded_qa": 1, "style.brevity": 0.75}
    assert (peru.judge_model, peru.input_tokens) == ("judge-0613", 20)
    assert (peru.cost_usd, peru.judge_cost_usd, run.spent_usd) == pytest.approx(
        (0.03, 0.003, 0.099)
    )
    assert (chad.status, chad.reason) == ("ungraded", "ValueError('the scorer broke')")


@pytest.mark.parametrize(
    ("value", "correct", "scores"),
    [
        *(("C", True, {}), ("P", False, {}), ("N", False, {}), (True, True, {}), ("no", False, {})),
        *((1, None, {"includes": 1}), ("0.25", None, {"includes": 0.25})),
        ({"a": "P", "b": True, "label": "rude"}, None, {"a": 0.5, "b": 1}),
        ([0.5, 1], None, {"includes.0": 0.5, "includes.1": 1}),
        *((math.nan, None, {}), ("maybe", None, {})),
    ],
)
def test_values_of_a_score(tmp_path, value, correct, scores):
    log = log_of()
    log["samples"][0]["scores"]["includes"]["value"] = value
    (result,) = read(written(tmp_path, log)).results
    assert (result.correct, result.scores) == (correct, scores)
    assert (result.status == "ungraded") == (correct is None and not scores)


def test_partial_credit_is_a_score_even_in_a_run_without_any(tmp_path):
    log = log_of()
    log["eval"]["scorers"][0]["options"] = {"partial_credit": True}
    assert read(written(tmp_path, log)).results[0].scores == {"includes": 1}


@pytest.mark.parametrize("value", [4, -0.5, math.inf])
def test_a_log_whose_only_score_is_out_of_range_is_refused(tmp_path, value):
    log = log_of()
    log["samples"][0]["scores"]["includes"]["value"] = value
    assert "from 0 to 1" in refusal(written(tmp_path, log))


def test_a_cached_reply_is_an_error():
    (result,) = read("cached.eval").results
    assert (result.status, result.latency_ms, result.cost_usd) == ("error", None, None)
    assert "--cache" in result.error


def test_a_cached_judge_is_no_fault(tmp_path):
    log = log_of()
    log["samples"][0]["events"].append(
        {"event": "model", "model": log["eval"]["model"], "cache": "read"}
    )
    assert read(written(tmp_path, log)).results[0].correct


def test_a_cancelled_log_is_refused_but_its_cost_counts():
    with ResultFiles() as files:
        with pytest.raises(InputError, match=r"night\.eval: .* 'cancelled'"):
            files.add(FILES / "cancelled.eval", "night.eval")
        assert files.spent_usd == pytest.approx(0.03)
        with pytest.raises(InputError, match="no results"):
            files.finish()


def test_missing_samples_are_refused(tmp_path):
    log = loaded("capitals-backwards.json")
    log["samples"].pop()
    assert "only 4 of its 5 samples" in refusal(written(tmp_path, log))


def test_several_models_or_prompts_need_a_choice():
    names = "capitals.eval", "capitals-large.eval"
    assert "'openai-api/local/large', 'openai-api/local/small'; choose" in refusal(*names)
    assert len(read(*names, only=["openai-api/local/large"]).results) == 1
    assert "several prompts" in refusal("capitals.eval", "capitals-edited.eval")


def test_several_tasks_are_one_run():
    run = read(*(FILES / "two-tasks").iterdir())
    assert run.config.evalset == "cached, choices"
    assert [one.category for one in run.results] == ["europe", "choices", "choices"]


def test_a_score_out_of_range_is_left_out_of_the_whole_run(tmp_path):
    log = log_of(3)
    values = {"stars": 1, "tone": 0.5}, {"stars": 4, "tone": 1}, {"stars": 1}
    for sample, value in zip(log["samples"], values, strict=True):
        sample["scores"]["includes"]["value"] = value
    run = read(written(tmp_path, log))
    assert [one.scores for one in run.results] == [{"tone": 0.5}, {"tone": 1}, {}]
    assert [one.status for one in run.results] == ["ok", "ok", "ungraded"]
    assert run.warnings == [
        "The score 'stars' is left out, since it does not always lie from 0 to 1."
    ]


@pytest.mark.parametrize(
    ("first", "second", "correct", "scores"),
    [
        ("C", False, True, {"includes": 1, "side": 0}),
        ("C", "english", True, {"includes": 1}),
        ("C", math.nan, True, {"includes": 1}),
        ("WRONG", "C", None, {}),  # the first reports accuracy, so that is no label
        (0.5, "C", True, {"includes": 0.5, "side": 1}),
        (math.nan, "C", None, {}),
    ],
)
def test_the_first_scorer_with_a_verdict_decides(tmp_path, first, second, correct, scores):
    log = log_of()
    log["eval"]["scorers"].append({"name": "side"})
    log["samples"][0]["scores"] = {"side": {"value": second}, "includes": {"value": first}}
    (result,) = read(written(tmp_path, log)).results
    assert (result.correct, result.scores) == (correct, scores)


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("/ci/1/index.db", "/ci/my work/index.db", True),
        ("C:\\ci\\index.db", "/ci/index.db", True),
        ("/ci/index.db", "/ci/other.db", False),
        ("/no_think Say yes/no", "/no_think Shout yes/no", False),
    ],
)
def test_a_path_is_in_the_setup_by_its_base_name(tmp_path, one, other, is_same):
    def setup_with(value):
        log = log_of()
        log["plan"]["steps"][0]["params"]["index"] = value
        return read(written(tmp_path, log)).config.setup

    assert (setup_with(one) == setup_with(other)) == is_same


@pytest.mark.parametrize("told_by", ["id", "prompt", "files"])
def test_samples_with_one_input_pair_between_checkouts(tmp_path, told_by):
    def cases_in(checkout):
        log = numbered(log_of(2))
        for sample, name in zip(log["samples"], "xy", strict=True):
            start_of(sample)["metadata"] = {"trace": str(uuid4())}
            if told_by == "files":
                start_of(sample)["files"] = {"a.txt": f"/{checkout}/{name}.txt"}
                continue
            start_of(sample)["metadata"]["build"] = checkout
            if told_by == "id":
                sample["id"] = name
            else:
                sample["messages"][1]["content"] += name
        return set(read(written(tmp_path, log)).cases)

    assert len(cases_in("one")) == 2
    assert cases_in("one") == cases_in("two")


def test_epochs_with_different_prompts_are_one_case(tmp_path):
    log = log_of(2)
    log["samples"][1]["messages"][1]["content"] += " Here is what a search found."
    assert len(read(written(tmp_path, log)).cases) == 1


def test_metadata_that_a_template_names_is_in_the_case(tmp_path):
    def hash_with(**metadata):
        log = log_of()
        log["plan"]["steps"][0]["params"]["template"] = "{prompt} {context}"
        start_of(log["samples"][0])["metadata"] = metadata
        return read(written(tmp_path, log)).results[0].case_hash

    assert (
        hash_with(context="a", note=1) == hash_with(context="a", note=2) != hash_with(context="b")
    )


def test_wording_that_all_samples_share_is_in_the_setup(tmp_path):
    def setup_with(system="Be kind on 2026-03-01.", frame="Q: {}", *, fails=False):
        log = numbered(log_of(2))
        log["plan"]["steps"] = [{"solver": "prompt_template", "params": {"template": "/a/q.txt"}}]
        for sample, question in zip(log["samples"], ("France?", "Peru?"), strict=True):
            sample["input"] = question
            sample["messages"][0]["content"] = system
            sample["messages"][1]["content"] = frame.format(question)
        if fails:
            log["samples"][0] |= {"error": {"message": "no sandbox"}, "events": [], "messages": []}
        return read(written(tmp_path, log)).config.setup

    assert setup_with() == setup_with(fails=True) == setup_with("Be kind on 2026-03-02.")
    assert len({setup_with(), setup_with("Be rude."), setup_with(frame="Guess: {}")}) == 3


def test_a_reply_that_broke_its_solver_is_kept(tmp_path):
    log = log_of()
    (sample,) = log["samples"]
    end = next(at for at, one in enumerate(sample["events"]) if one["event"] == "model") + 1
    sample |= {"events": sample["events"][:end], "scores": {}, "error": {"message": "bad JSON"}}
    (result,) = read(written(tmp_path, log)).results
    assert (result.status, result.output, result.output_tokens) == ("ungraded", "Paris", 5)
    assert result.reason == "the solver 'generate' failed: bad JSON"


def test_a_date_in_a_samples_system_turn_makes_no_new_case(tmp_path):
    def hashes(*systems):
        log = numbered(log_of(len(systems)))
        for sample, system in zip(log["samples"], systems, strict=True):
            sample["input"] = [
                {"role": "system", "content": system},
                {"role": "user", "content": "France?"},
            ]
        return {one.case_hash for one in read(written(tmp_path, log)).results}

    assert hashes("Today is 2026-03-01.") == hashes("Today is 2026-03-02.") != hashes("Be brief.")
    assert len(hashes("Today is 2026-03-01.", "Today is 2026-03-02.")) == 2


@pytest.mark.parametrize(("second", "is_told"), [("one", False), ("another", True)])
def test_the_logs_of_one_command_may_repeat_a_case(tmp_path, second, is_told):
    with ResultFiles() as files:
        for minute, command in enumerate(("one", second)):
            log = log_of()
            log["eval"]["run_id"] = command
            log["stats"]["completed_at"] = f"2026-03-01T02:0{minute}:00Z"
            files.add(written(tmp_path, log))
        assert files.finish().has_several_runs() == is_told


def test_a_date_in_the_system_prompt_is_no_edit(tmp_path):
    def setup(template):
        log = log_of()
        log["plan"]["steps"].append({"solver": "system_message", "params": {"template": template}})
        return read(written(tmp_path, log)).config.setup

    assert setup("Today is 2026-03-01.") == setup("Today is 2026-03-02.") != setup("Be brief.")
