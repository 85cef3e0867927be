"""How soon drops are caught, beside rivals with as many false alerts. Draws the manual's chart."""

from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pygal

from benchmarks import rivals
from benchmarks.rivals import BASELINE
from monitor.alerts.lifecycle import backtest
from monitor.config.detect import Rules
from monitor.detection.detector import Detector
from monitor.detection.run_data import RunData
from monitor.domain.run import Served
from tests.simulation import START, History, shifted

WOBBLE = 0.1  # of a run's log odds, shared by its cases
HEALTHY_HISTORIES, HEALTHY_RUNS = 300, 100
FAULTY_HISTORIES, FAULTY_RUNS = 101, 40
DROPS = [("random", points) for points in (2, 3, 4, 5, 7, 10)] + [("hard", 3), ("hard", 5)]
RIVALS = {
    "Fixed threshold": rivals.fixed_threshold,
    "McNemar test of each run": rivals.mcnemar,
    "CUSUM that knows the truth": rivals.knowing_cusum,
}


def worsened(passes, kind, points):
    """`random` spoils any reply alike. `hard` lowers every case's odds, which spares easy ones."""
    if kind == "random":
        return passes * (1 - points / 100 / passes.mean(1, keepdims=True))
    low, high = np.zeros((len(passes), 1)), np.full((len(passes), 1), 6.0)
    for _ in range(20):
        middle = (low + high) / 2
        is_short = (passes - shifted(passes, middle)).mean(1, keepdims=True) < points / 100
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return shifted(passes, high)


def simulate(seed, histories, runs, drop=None, cases=200, linger=0.0):
    """Grades by history, run and case, and the true chances of passing before any drop."""
    random = np.random.default_rng(seed)
    before = random.beta(0.4, 0.1, (histories, cases)).clip(0.002, 0.998)
    after = worsened(before, *drop) if drop else before
    grades, wobble = [], random.normal(0, WOBBLE, (histories, 1))
    for run in range(BASELINE + runs):
        wobble = linger * wobble + random.normal(0, WOBBLE * (1 - linger**2) ** 0.5, wobble.shape)
        passes = shifted(before if run < BASELINE else after, wobble)
        grades.append(random.random(passes.shape) < passes)
    return np.stack(grades, axis=1), before


def alerts(sensitivity, until_the_first, grades):
    """The runs after the baseline, counted from 1, at which an accuracy incident opens."""
    detector, rules, found = Detector(), Rules(detect={"sensitivity": sensitivity}), []
    keys, zeros = list(map(str, range(grades.shape[1]))), np.zeros(grades.shape[1], np.int8)
    for number, correct in enumerate(grades.astype(np.int8), 1):
        time = START + number * timedelta(hours=6)
        run = RunData(
            id=str(number),
            time=time,
            keys=keys,
            case_ids=keys,
            categories=[None] * len(keys),
            repeats=zeros,
            status=zeros,
            correct=correct,
            measures={},
        )
        events = {(event.kind, event.metric) for event in detector.observe(run, rules).events}
        if ("opened", "accuracy") in events and number > BASELINE:
            found.append(number - BASELINE)
            if until_the_first:
                break
    return found


def alerts_after_a_harmless_swap(seed):
    history = History(seed=seed)
    for number in range((baseline := 3 + seed % 20) + 8):
        served = [Served(model="old" if number < baseline else "new", share=1)]
        history.add(passes=shifted(history.passes, history.random.normal(0, WOBBLE)), served=served)
    found = backtest(("m", run) for run in history.runs)
    return any(one.metric == "accuracy" and int(one.opened_run) >= baseline for one in found)


def false_alerts(pool, sensitivity, grades):
    found = sum(map(len, pool.map(partial(alerts, sensitivity, False), grades)))
    return found, grades[:, BASELINE:, 0].size


def own_row(pool, sensitivity, healthy, faulty):
    found, runs = false_alerts(pool, sensitivity, healthy)
    firsts = (pool.map(partial(alerts, sensitivity, True), grades) for grades, _ in faulty)
    return found / runs, [np.median([(*one, np.inf)[0] for one in each]) for each in firsts]


def rival_row(score, false_per_run, faulty):
    healthy, before = simulate(2, 10 * HEALTHY_HISTORIES, HEALTHY_RUNS)
    delays = []
    for drop, (grades, chances) in zip(DROPS, faulty, strict=True):
        bar = rivals.tuned_bar(score(healthy, before, worsened(before, *drop)), false_per_run)
        is_over = score(grades, chances, worsened(chances, *drop)) > bar
        delays.append(np.median(np.where(is_over.any(1), is_over.argmax(1) + 1, np.inf)))
    return false_per_run, delays


def print_table(rows):
    names = [f"{points}{' (hard)' if kind == 'hard' else ''}" for kind, points in DROPS]
    print("| Method | False alerts per 1,000 runs |", " | ".join(names), "|")
    print("|---" * (2 + len(DROPS)) + "|")
    for name, (rate, delays) in rows.items():
        cells = (f"{delay:g}" if delay < np.inf else f">{FAULTY_RUNS}" for delay in delays)
        print(f"| {name} | {1000 * rate:.2f} |", " | ".join(cells), "|", flush=True)


def draw(rows):
    style = pygal.style.Style(background="#fff", font_family="sans-serif", opacity=1)
    chart = pygal.XY(style=style, js=[], width=760, height=400, legend_at_bottom=True, dots_size=4)
    chart.title = f"Runs until the alert ({FAULTY_RUNS} means that many or more)"
    chart.x_title, chart.y_title = "Points of accuracy lost at random", "Median runs"
    chart.uuid, chart.range = "detection", (0, FAULTY_RUNS)
    for name, (_, delays) in rows.items():
        points = zip(DROPS, np.minimum(delays, FAULTY_RUNS).tolist(), strict=True)
        chart.add(name, [(size, delay) for (kind, size), delay in points if kind == "random"])
    chart.render_to_file(
        Path(__file__).parents[1] / "docs/methods/detection.svg", truncate_legend=-1
    )


def main():
    healthy, _ = simulate(1, HEALTHY_HISTORIES, HEALTHY_RUNS)
    faulty = [
        simulate(10 + number, FAULTY_HISTORIES, FAULTY_RUNS, drop)
        for number, drop in enumerate(DROPS)
    ]
    with ProcessPoolExecutor(2) as pool:
        own = {level: own_row(pool, level, healthy, faulty) for level in ("normal", "low", "high")}
        others = {name: rival_row(one, own["normal"][0], faulty) for name, one in RIVALS.items()}
        print_table({f"driftbell, `{level}`": row for level, row in own.items()} | others)
        draw({"driftbell": own["normal"]} | others)
        alarms = sum(pool.map(alerts_after_a_harmless_swap, range(500)))
        print(f"a harmless change of version: {alarms} of 500 alerted")
        for cases, linger, histories in ((20, 0, 100), (2000, 0, 40), (2000, 0.9, 40)):
            grades, _ = simulate(3, histories, HEALTHY_RUNS, cases=cases, linger=linger)
            found, runs = false_alerts(pool, "normal", grades)
            print(f"{cases} cases, wobble correlated {linger} from run to run: {found} in {runs}")


if __name__ == "__main__":
    main()
