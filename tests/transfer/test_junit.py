from datetime import UTC, datetime
from xml.sax.saxutils import escape, quoteattr

import pytest

from tests.transfer.reading import FILES, find, read, refusal, suite, written


def test_each_outcome_of_pytest():
    run = read("pytest.xml")
    assert {
        one.case.removeprefix("checks::test_"): (one.status, one.correct) for one in run.results
    } == {
        "capital[France]": ("ok", True),
        "capital[Peru]": ("ok", False),
        "rate_limit": ("error", None),
        "bad_json": ("ok", False),
        "skipped": ("unsupported", None),
        "expected_to_fail": ("unsupported", None),
        "setup": ("error", None),
        "fails_and_teardown": ("ok", False),
        "passes_and_teardown": ("ok", True),
        "flaky": ("ok", True),
        "last": ("ok", True),
    }
    assert len(run.results) == 11
    assert find(run, "flaky").attempts == 2
    assert find(run, "skipped").reason == "no images"


def test_recorded_properties():
    run = read("pytest.xml")
    peru = find(run, "Peru")
    assert (peru.output, peru.scores, peru.category) == ("Cusco", {"tone": 0.5}, "geography")
    assert (peru.served_model, peru.cost_usd, peru.input_tokens) == ("small-0613", 0.03, 20)
    assert peru.transcript == [{"role": "user", "content": "What is the capital of Peru?"}]
    assert (run.config.model, run.spent_usd) == ("small-0613", 0.06)


def test_surefire(tmp_path):
    tests = suite(
        "<testcase classname='A' name='f' time='1,200.5'><flakyFailure/><flakyError/></testcase>",
        "<testcase classname='A' name='bad' time='0,5'><failure/><rerunFailure/></testcase>",
        "<testcase classname='B' name='cut'><failure type='java.net.ConnectException'/></testcase>",
        attributes="tests='3' timestamp='2026-03-01T10:00:00' time='90'",
    )
    run = read(written(tmp_path, tests))
    assert [(one.correct, one.attempts, one.latency_ms, one.category) for one in run.results] == [
        (True, 3, 1_200_500, "A"),
        (False, 2, 500, "A"),
        (None, 1, None, "B"),
    ]
    assert run.time == datetime(2026, 3, 1, 10, 1, 30, tzinfo=UTC)


def test_a_test_that_pytest_ran_twice_has_two_repeats(tmp_path):
    tests = "<testcase name='a'/><testcase name='a'><failure/></testcase>"
    run = read(written(tmp_path, f"<testsuite name='pytest' tests='2'>{tests}</testsuite>"))
    assert [(one.repeat, one.correct) for one in run.results] == [(0, True), (1, False)]


def test_one_name_in_two_suites_is_two_cases(tmp_path):
    suites = (f"<testsuite name='{name}'><testcase name='works'/></testsuite>" for name in "ab")
    run = read(written(tmp_path, f"<testsuites>{''.join(suites)}</testsuites>"))
    assert (
        len({one.case_hash for one in run.results}) == len({one.case for one in run.results}) == 2
    )


def test_pytest_counts_subtests_that_it_does_not_list(tmp_path):
    text = (FILES / "pytest.xml").read_text()
    assert len(read(written(tmp_path, text.replace('tests="12"', 'tests="30"'))).results) == 11
    assert "not whole" in refusal(written(tmp_path, text.replace('failures="4"', 'failures="5"')))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("pytest-interrupted.xml", "interrupted"), ("pytest-uncollected.xml", "collection failure")],
)
def test_a_partial_run_of_pytest_is_refused(name, cause):
    assert cause in refusal(name)


def with_property(name, value, test="a"):
    properties = f"<properties><property name='{name}' value='{value}'/></properties>"
    return f"<testcase name='{test}'>{properties}</testcase>"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (suite("<testcase name='a'/>", attributes="tests='2'"), "results:1: the suite counts 2"),
        (suite(), "there are no results"),
        (suite("\n<testcase name='a'>"), "results:2: the XML is damaged: mismatched tag"),
        ("<testsuite><testcase name='a'/>", "cut short"),
        ("<!DOCTYPE t [<!ENTITY a 'b'>]><testsuite>&a;</testsuite>", "entity"),
        (suite("<a>" * 100), "nested deeper"),
        (suite(with_property("cost", "dear")), "'dear' should be a number"),
        (suite(with_property("model", "x"), with_property("model", "y", "b")), "'x', 'y'"),
    ],
)
def test_faults(tmp_path, content, cause):
    assert cause in refusal(written(tmp_path, content))


def test_a_positional_test_is_known_by_its_input(tmp_path):
    def hash_of(name, question):
        test = with_property("input", question, name)
        return read(written(tmp_path, suite(test))).results[0].case_hash

    peru = hash_of("t[case0]", "Peru on 2026-03-01")
    assert peru == hash_of("t[case1]", "Peru on 2026-03-02")
    assert peru != hash_of("t[case0]", "Chad on 2026-03-01")
    assert hash_of("t[Peru]", "one wording") == hash_of("t[Peru]", "")
    twins = (with_property("input", "Peru", f"t[case{n}]") for n in range(2))
    assert len({one.case_hash for one in read(written(tmp_path, suite(*twins))).results}) == 2


def test_a_class_for_each_test_makes_no_categories(tmp_path):
    tests = (f"<testcase classname='capitals {n}' name='capitals {n}'/>" for n in range(5))
    assert {one.category for one in read(written(tmp_path, suite(*tests))).results} == {None}


CHAINED = "\n\nThe above exception was the direct cause of the following exception:\n\nE   Wrapped"


@pytest.mark.parametrize(
    ("message", "text", "status"),
    [
        ("", "Error: Connection error.\n    at OpenAI.makeRequest", "error"),
        ("", "TypeError: fetch failed", "error"),
        ("", "RateLimitError: 429", "error"),
        ("", 'Error: thrown: "Exceeded timeout of 50 ms for a test.', "error"),
        ("tenacity.RetryError: RetryError[<Future raised APIConnectionError>]", "", "error"),
        ("ClientError: An error occurred (ThrottlingException) when calling", "", "error"),
        ("httpx.ReadError", "", "error"),
        ("http.client.RemoteDisconnected: closed", "", "error"),
        ("RuntimeError: no", "E   openai.APITimeoutError: late" + CHAINED, "error"),
        ("no", "RuntimeException: no\nCaused by: java.net.ConnectException: no", "error"),
        ("", 'Error: expect(received).toBe(expected)\n\nReceived: "fetch failed"', "ok"),
        ("AssertionError: got RateLimitError", "E   ReadTimeout: late" + CHAINED, "ok"),
        ("assert APIError == 1", "", "ok"),
        ("Failed: Timeout was not mentioned in the reply", "", "ok"),
        ("Failed: Timeout (>5.0s) from pytest-timeout.", "", "error"),
        ("RuntimeError: it called the unknown tool SetTimeout", "", "ok"),
        ("ValueError: unexpected answer: the server said connection refused", "", "ok"),
        ("subprocess.TimeoutExpired: the program ran for 5 seconds", "", "ok"),
        ("ValueError: cannot read 'Connection error: APIError'", "", "ok"),
        ("RuntimeError: no", "    except RateLimitError:\nE   KeyError: 1" + CHAINED, "ok"),
        ("tenacity.RetryError: RetryError[<Future raised JSONDecodeError>]", "", "ok"),
    ],
)
def test_a_failed_call_is_no_wrong_answer(tmp_path, message, text, status):
    failure = f"<failure message={quoteattr(message)}>{escape(text)}</failure>"
    (result,) = read(written(tmp_path, suite(f"<testcase name='a'>{failure}</testcase>"))).results
    assert result.status == status


def test_the_junit_of_promptfoo_is_refused_unless_its_json_is_there(tmp_path):
    content = f"<testsuites name='promptfoo'>{suite(with_property('a', 1))}</testsuites>"
    path = written(tmp_path, content)
    assert "-o out.json" in refusal(path)
    assert "-o out.json" in refusal(path, "pytest.xml")
    assert read(path, "promptfoo.json") == read("promptfoo.json")
