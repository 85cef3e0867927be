"""Tests for pytest to report on."""

import os

import pytest

tries = []


class RateLimitError(Exception):
    pass


@pytest.fixture
def bad_teardown():
    yield
    raise RuntimeError("could not clean up")


@pytest.fixture
def bad_setup():
    raise RuntimeError("could not start")


@pytest.mark.parametrize("land", ["France", "Peru"])
def test_capital(land, record_property):
    said = {"France": "Paris", "Peru": "Cusco"}[land]
    facts = {"input": f"What is the capital of {land}?", "output": said, "model": "small-0613"}
    facts |= {"category": "geography", "score.tone": 0.5, "cost_usd": 0.03, "input_tokens": 20}
    for name, value in facts.items():
        record_property(name, value)
    assert said in ("Paris", "Lima")


def test_rate_limit():
    raise RateLimitError("429: slow down")


def test_bad_json():
    raise ValueError("the reply is no JSON; timeout was not the cause")


@pytest.mark.skip(reason="no images")
def test_skipped():
    pass


@pytest.mark.xfail(reason="known to be hard")
def test_expected_to_fail():
    raise AssertionError


def test_setup(bad_setup):
    pass


def test_fails_and_teardown(bad_teardown):
    raise AssertionError("wrong")


def test_passes_and_teardown(bad_teardown):
    pass


@pytest.mark.flaky(reruns=2)
def test_flaky():
    tries.append(1)
    assert len(tries) > 1


def test_last():
    if os.environ.get("INTERRUPT"):
        raise KeyboardInterrupt
