import pytest

from tests.transfer.reading import find, loaded, read, refusal, written


def test_statuses_repeats_and_figures():
    run = read("promptfoo.json")
    assert [(one.status, one.correct) for one in run.results[::2]] == [
        *(("ok", True), ("ok", False), ("refused", False), ("truncated", False)),
        *(("error", None), ("ungraded", None)),
    ]
    assert [one.repeat for one in run.results] == [0, 1] * 6
    france = find(run, "France")
    assert (france.scores, france.category) == ({"right": 1, "tone": 0.8}, "europe")
    assert (france.output, france.input_tokens, france.output_tokens) == ("Paris", 20, 5)
    assert (france.served_model, france.judge_model) == (
        "openai:chat:gpt-4o-mini",
        "openai:chat:judge",
    )
    assert (france.cost_usd, run.spent_usd) == pytest.approx((6e-6, 6e-5))
    case = run.cases[france.case_hash]
    assert case.messages[0]["content"] == "What is the capital of France?"
    assert case.expected == "contains: Paris\nllm-rubric: Is polite"
    assert "not-a-real" not in repr(run)


def test_cases_pair_in_any_order(tmp_path):
    output = loaded("promptfoo.json")
    for row in output["results"]["results"]:
        row["testIdx"] = 11 - row["testIdx"]
    before, after = read("promptfoo.json"), read(written(tmp_path, output))
    assert [(one.case, one.case_hash) for one in before.results] == [
        (one.case, one.case_hash) for one in reversed(after.results)
    ]


@pytest.mark.parametrize(
    ("old", "new", "keeps_cases", "keeps_setup"),
    [
        ("capital of {{land}}", "seat of {{land}}", True, False),
        ('"temperature": 0', '"temperature": 1', True, False),
        ("gpt-4o-mini", "gpt-5", True, True),
        ("8765", "9000", True, True),
        ("not-a-real-header", "another", True, True),
        ('"Lima"', '"Quito"', False, True),
        ('"Peru"', '"Chile"', False, True),
    ],
)
def test_what_an_edit_changes(tmp_path, old, new, keeps_cases, keeps_setup):
    text = written(tmp_path, loaded("promptfoo.json")).read_text()
    assert old in text
    before, after = read("promptfoo.json"), read(written(tmp_path, text.replace(old, new)))
    assert (before.config.evalset_pin == after.config.evalset_pin) == keeps_cases
    assert (before.config.setup == after.config.setup) == keeps_setup


def test_a_var_from_a_file_is_known_by_what_it_put_in_the_prompt(tmp_path):
    def hash_with(template, land):
        output = loaded("promptfoo-cached.json")
        output["results"]["prompts"][0]["raw"] = template
        row = output["results"]["results"][0]
        row["testCase"]["vars"] = {"land": "file://land.txt"}
        row["prompt"]["raw"] = template.replace("{{land}}", land)
        return read(written(tmp_path, output)).results[0].case_hash

    first = hash_with("Capital of {{land}}?", "Peru")
    assert first == hash_with("Name {{land}}'s capital.", "Peru")
    assert first != hash_with("Capital of {{land}}?", "Chile")


def test_cached_replies_are_errors():
    run = read("promptfoo-cached.json")
    assert {(one.status, one.latency_ms, one.cost_usd) for one in run.results} == {
        ("error", None, None)
    }
    assert "--no-cache" in run.results[0].error
    assert run.config.setup == read("promptfoo.json").config.setup


def test_a_matrix_needs_a_choice():
    name = "promptfoo-matrix.json"
    assert "'cheap' with 'terse'" in refusal(name)
    assert "several prompts" in refusal(name, only=["cheap"])
    assert "several models" in refusal(name, only=["terse"])
    assert "no model or prompt is called 'chep'" in refusal(name, only=["chep"])
    run = read(name, only=["openai:chat:gpt-4o", "prompt-1"])
    assert (len(run.results), run.config.model) == (1, "openai:chat:gpt-4o")
    assert run.spent_usd == pytest.approx(2 * 6e-6 + 2 * 1e-4)


def test_one_provider_with_two_settings_is_not_pooled(tmp_path):
    output = loaded("promptfoo-matrix.json")
    for row in output["results"]["results"]:
        row["provider"] = {"id": "echo"}
    assert "'echo#1', 'echo#2'" in refusal(written(tmp_path, output), only=["terse"])


def test_a_partial_eval_is_refused(tmp_path):
    assert "stopped early" in refusal("promptfoo-interrupted.json")
    output = loaded("promptfoo.json")
    output["results"]["results"].pop()
    assert "only 11 of its 12" in refusal(written(tmp_path, output))


def read_row(folder, **changes):
    row = {"vars": {"q": "a"}, "success": False, "response": {"output": "Paris"}} | changes
    (result,) = read(written(folder, {"results": {"results": [row]}})).results
    return result


@pytest.mark.parametrize("given", [2, 4, 0.8])
def test_a_shared_metric_is_a_mean_in_every_version(tmp_path, given):
    components = [
        {"score": score, "assertion": {"metric": "right", "weight": weight}}
        for score, weight in ((1, 1), (1, 3), (0, 1))
    ]
    named, grading = {"right": given, "words": 12}, {"componentResults": components}
    assert read_row(tmp_path, namedScores=named, gradingResult=grading).scores == {"right": 0.8}


def test_a_key_in_a_url_is_in_no_name_and_no_setup(tmp_path):
    def run_with(key, temperature=0):
        text = written(tmp_path, loaded("promptfoo.json")).read_text()
        text = text.replace('"temperature": 0', f'"temperature": {temperature}')
        for name in ("gpt-4o-mini", "judge"):
            url = f"https://me:{key}@example.com/{name}?key={key}:1"
            text = text.replace(f"openai:chat:{name}", url)
        return read(written(tmp_path, text))

    run = run_with("hush")
    assert "hush" not in repr(run)
    assert run.config.model == "https://example.com/gpt-4o-mini"
    assert find(run, "France").judge_model == "https://example.com/judge"
    assert run.config.setup == run_with("other").config.setup != run_with("hush", 1).config.setup


@pytest.mark.parametrize("output", [None, "Paris"])
def test_a_failed_transform_is_no_failed_call(tmp_path, output):
    error, response = "Error: Transform failed (x): not JSON", output and {"output": output}
    result = read_row(tmp_path, error=error, failureReason=2, response=response)
    assert (result.status, result.output, result.reason) == ("ungraded", output, error)


@pytest.mark.parametrize(
    ("reason", "correct"),
    [
        ("Python code execution failed: Error: ModuleNotFoundError: No module named 'a'", None),
        ("Python code execution failed: Error: JSONDecodeError: Expecting value", False),
        ('Python code execution failed: Error: NameError: a\n  File "<string>", line 1', False),
        ("Custom function threw error: outptu is not defined", None),
        ("Custom function threw error: a is not defined\n at eval (eval at <anonymous>", False),
        ("Custom function threw error: a\nStack Trace: SyntaxError: a\n at new Function", False),
        ("Custom function threw error: a\nStack Trace: SyntaxError: a\n at JSON.parse", False),
    ],
)
def test_a_broken_assertion_grades_nothing(tmp_path, reason, correct):
    grading = {"componentResults": [{"pass": False, "reason": reason}]}
    assert read_row(tmp_path, gradingResult=grading).correct is correct


def test_a_test_with_its_own_provider_is_served_by_that(tmp_path):
    test = {"provider": {"id": "other", "config": {"apiKey": "hush"}}}
    assert read_row(tmp_path, provider={"id": "main"}, testCase=test).served_model == "other"


def test_an_error_beside_an_output_is_a_failure_in_old_versions(tmp_path):
    result = read_row(tmp_path, error="Expected Lima")
    assert (result.correct, result.reason) == (False, "Expected Lima")
