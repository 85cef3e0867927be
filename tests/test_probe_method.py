"""Probe detection and comparison, on replies whose truth is known."""

import json
import math
import random
from datetime import UTC, datetime, timedelta

import pytest

from monitor.detection.probe.detector import ProbeDetector
from monitor.detection.probe.vectors import distances, pack
from monitor.domain.probe import Change, Check, ProbeReply
from monitor.probes.permutation import compare

PROMPTS = [f"prompt {n}" for n in range(8)]
START = datetime(2026, 1, 1, tzinfo=UTC)


def logprobs(model, rng, top=10):
    replies = []
    for prompt in PROMPTS:
        taste = random.Random(f"{model}{prompt}")
        values = {f"t{n}": -1 - n - taste.random() + rng.gauss(0, 0.05) for n in range(top)}
        replies.append(ProbeReply(prompt=prompt, logprobs=values))
    return replies


def answers(model, rng):
    return [
        ProbeReply(prompt=prompt, answer=str((model + rng.choice([0, 0, 0, 0, 1, 1, 2, 3])) % 4))
        for prompt in PROMPTS
    ]


def lengths(model, rng):
    return [ProbeReply(prompt=prompt, input_tokens=20 + model) for prompt in PROMPTS]


def cases(model, rng):
    return [ProbeReply(prompt=prompt, passed=not model) for prompt in rng.sample(PROMPTS, 3)]


def fixed(model, rng):
    return [ProbeReply(prompt=prompt, answer=str(model)) for prompt in PROMPTS]


def named(model, rng):
    return [ProbeReply(prompt="p", answer="same", served_model=f"snap-{model}")]


def check_of(number, replies, hours=1):
    time = START + timedelta(hours=hours * number)
    return Check(id=str(number), endpoint="e", time=time, replies=replies)


def read(checks, hours=1):
    detector = ProbeDetector(None)
    return [detector.observe(check_of(*one, hours)) for one in enumerate(checks)]


def history(server, *stretches):
    rng = random.Random(0)
    return [server(model, rng) for model, checks in stretches for _ in range(checks)]


def changes(checks, hours=1):
    return [reading.change for reading in read(checks, hours) if reading.change]


@pytest.mark.parametrize(
    ("server", "signal"),
    [(logprobs, "logprobs"), (lengths, "input_tokens"), (cases, "steady_cases")],
)
def test_a_clear_change_gives_doubt_and_then_one_change(server, signal):
    readings = read(history(server, (0, 20), (3, 16)))
    states = [reading.state for reading in readings]
    assert states[:22] == ["learning"] * 11 + ["steady"] * 9 + ["doubt", "changed"]
    assert states[22:] == ["learning"] * 10 + ["steady"] * 4
    assert readings[21].change == Change(signal=signal, since_check="20", opened_check="21")
    assert readings[21].signals == [signal]
    assert readings[21].distance > readings[21].usual_distance


def test_other_favourite_answers_are_a_change():
    (change,) = changes(history(answers, (0, 40), (2, 20)))
    assert change.signal == "answers"
    assert 40 < int(change.opened_check) < 52


@pytest.mark.parametrize("server", [logprobs, answers, lengths, cases])
def test_one_odd_check_is_no_change(server):
    assert changes(history(server, (0, 20), (2, 1), (0, 12))) == []


def test_repeats_from_a_cache_are_no_change():
    assert changes([check * 10 for check in history(answers, (0, 60))]) == []


def repeated(model, rng, cached=0.0):
    """Eight replies to each of three prompts, of which a share come from a cache."""
    replies = []
    for prompt in PROMPTS[:3]:
        given = rng.choices(range(model, model + 6), [32, 16, 8, 4, 2, 1], k=8)
        given = given[:1] * 8 if rng.random() < cached else given
        replies += [ProbeReply(prompt=prompt, answer=str(one)) for one in given]
    return replies


def test_repeats_of_few_prompts_show_other_favourites_in_two_checks():
    assert [one.opened_check for one in changes(history(repeated, (0, 20), (1, 4)))] == ["21"]


@pytest.mark.parametrize("cached", [0.1, 0.5, 1])
def test_a_cache_that_is_turned_on_is_no_change(cached):
    rng = random.Random(0)
    assert changes([repeated(0, rng, cached * (check > 20)) for check in range(70)]) == []


def test_one_prompt_with_a_fixed_answer_is_enough():
    checks = [[ProbeReply(prompt="p", answer=answer)] * 10 for answer in "a" * 14 + "b" * 4]
    assert [change.since_check for change in changes(checks)] == ["14"]


def test_an_outage_is_no_change_and_teaches_nothing():
    failed = [[ProbeReply(prompt=prompt) for prompt in PROMPTS]] * 15
    readings = read(failed + history(logprobs, (0, 12)) + failed)
    assert [reading.state for reading in readings] == ["learning"] * 26 + ["steady"] * 16


@pytest.mark.parametrize("stay", [2, 5, 15])
@pytest.mark.parametrize("server", [logprobs, fixed, cases])
def test_every_swap_is_a_change_and_returns_after_the_first_are_routine(server, stay):
    found = changes(history(server, (0, 20), *[(1, stay), (0, stay)] * 2))
    assert [int(one.since_check) for one in found] == [20 + turn * stay for turn in range(4)]
    assert [one.is_return for one in found] == [False, True, True, True]
    assert [one.routine for one in found] == [None, None, "alternating", "alternating"]


@pytest.mark.parametrize("server", [logprobs, fixed, lengths])
def test_a_third_state_is_seen_while_the_second_is_being_learnt(server):
    found = changes(history(server, (0, 20), (1, 6), (2, 4)))
    assert [(one.since_check, one.is_return) for one in found] == [("20", False), ("26", False)]


def test_a_name_that_is_new_in_two_checks_is_a_change_from_the_start():
    assert changes(history(named, (1, 5), (2, 1), (1, 30))) == []
    found = changes(history(named, (1, 1), (2, 8), (1, 2), (2, 2)))
    assert [(one.opened_check, one.served_model, one.routine) for one in found] == [
        ("2", "snap-2", None),
        ("10", "snap-1", None),
        ("12", "snap-2", "alternating"),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_names_that_take_turns_are_news_once_and_soon_no_change_at_all(seed):
    rng = random.Random(seed)
    found = changes([named(rng.randrange(2), rng) for _ in range(100)])
    assert [one.routine for one in found].count(None) == 1
    assert int(found[-1].opened_check) < 40
    assert changes([named(1, rng) + named(2, rng)] * 30) == []


def dated(hour, shift=0.0, tokens=20):
    """The replies of a template that holds the date at UTC+5:30."""
    replies = []
    for prompt in PROMPTS[:4]:
        day = random.Random(f"{prompt}{(hour + 5.5) // 24}")
        values = {f"t{n}": -1 - n - n % 2 * shift + day.gauss(0, 0.1) for n in range(10)}
        replies.append(ProbeReply(prompt=prompt, logprobs=values, input_tokens=tokens))
    return replies


@pytest.mark.parametrize(
    ("hour", "real"),
    [(104, {"shift": 0.3}), (116, {"shift": 3}), (116, {"tokens": 34})],
    ids=["at another time", "far larger", "of another kind"],
)
def test_midnight_is_learnt_in_two_days_and_hides_no_real_change(hour, real):
    checks = [dated(now, **real if now >= hour else {}) for now in range(-10, 146, 2)]
    found = {2 * int(one.since_check) - 10: one.routine for one in changes(checks, hours=2)}
    midnights = {20: None, 44: None, 68: "daily", 92: "daily", 116: "daily", 140: "daily"}
    assert found == midnights | {hour: None}


def test_a_weekly_change_is_not_daily():
    found = changes(history(lengths, *[(10 * week, 28) for week in range(5)]), hours=6)
    assert [one.routine for one in found] == [None] * 4


def test_a_return_after_a_long_calm_is_announced_again():
    found = changes(history(lengths, (0, 20), (1, 20), (0, 160), (1, 5)))
    assert [one.is_return for one in found] == [False, True, True]


def test_a_restored_state_gives_the_same_readings():
    rng, state, restored = random.Random(0), None, []
    models = [0] * 20 + [2] * 5 + [0] * 8
    checks = [logprobs(model, rng) + answers(model, rng) + named(model, rng) for model in models]
    for label, replies in enumerate(checks):
        detector = ProbeDetector(state)
        restored.append(detector.observe(check_of(label, replies)))
        state = json.loads(json.dumps(detector.state(), sort_keys=True, allow_nan=False))
    assert restored == read(checks)
    assert sum(bool(reading.change) for reading in restored) == 2


def test_endless_new_prompts_do_not_grow_the_state():
    detector = ProbeDetector(None)
    for check in range(60):
        prompts = [f"{check} {n}" for n in range(100)]
        replies = [ProbeReply(prompt=one, answer=one * 50) for one in prompts]
        detector.observe(check_of(check, replies))
    assert len(json.dumps(detector.state())) < 25_000


def test_a_missing_token_gets_the_lowest_value_of_the_reply_that_lacks_it():
    found = distances([pack({"a": -1, "b": -2})], [pack({"a": -1.5, "c": -3})])
    assert found[0, 0] == pytest.approx(math.sqrt((0.5**2 + 1 + 1) / 3))


def test_placeholders_and_a_shorter_list_make_no_distance():
    short = pack({"a": -1, "b": -2, "x": -9999, "y": math.nan, "z": -math.inf})
    assert distances([short], [pack({"a": -1, "b": -2, "c": -7})])[0, 0] == 0


@pytest.mark.parametrize(("server", "checks"), [(logprobs, 8), (answers, 18), (lengths, 8)])
def test_a_comparison_tells_two_models_apart_but_not_one_from_itself(server, checks):
    rng = random.Random(0)
    one, same, other = ([server(model, rng) for _ in range(checks)] for model in (0, 0, 2))
    assert not compare(one, same).differ
    (signal,) = compare(one, other).signals
    assert signal.differs
    assert signal.between > max(signal.within_a, signal.within_b)


def test_too_few_replies_compare_by_no_signal():
    assert compare(history(logprobs, (0, 1)), history(logprobs, (1, 1))).signals == []
    assert compare([], history(logprobs, (1, 9))).signals == []
