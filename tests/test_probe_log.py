"""The probe log, and `probe backtest`."""

import gzip
import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from monitor.domain.probe import Check, ProbeReply
from monitor.errors import InputError
from monitor.transfer.probe_log import backtest, read_log, write_log
from tests.shared import SHARED, needs_shared

START = datetime(2026, 1, 1, tzinfo=UTC)


def checks(endpoint="e", setups=(None, None)):
    return [
        Check(
            id=str(n),
            endpoint=endpoint,
            time=START + timedelta(days=n),
            setup=setups[n >= 15],
            replies=[
                ProbeReply(prompt="é\u2028", answer="7", input_tokens=9 if n < 15 else 30),
                ProbeReply(prompt="b", logprobs={"\n": -0.5}),
                ProbeReply(prompt="case", passed=True, served_model="snap"),
                ProbeReply(prompt="failed"),
            ],
        )
        for n in range(20)
    ]


def saved(folder, written):
    path = folder / "probes.jsonl"
    with path.open("w") as out:
        write_log(written, out)
    return path


def test_a_log_reads_back_as_it_was_written(tmp_path):
    written = checks(setups=("a", "b"))
    assert list(read_log(saved(tmp_path, written))) == written


def test_the_order_of_the_lines_does_not_matter(tmp_path):
    path = saved(tmp_path, checks("a") + checks("b"))
    lines = path.read_text().splitlines()
    random.Random(0).shuffle(lines)
    path.write_text("\r\n\r\n".join(lines), encoding="utf-16")
    found = backtest(read_log(path, "utf-16")).changes
    assert [(one.endpoint, one.opened_check) for one in found] == [("a", "16"), ("b", "16")]


def test_another_setup_starts_a_new_baseline():
    assert backtest(checks(setups=("a", "b"))).changes == []


@needs_shared
def test_hosted_recordings_tell_the_real_changes_and_midnight_only_at_first(tmp_path):
    path = tmp_path / "hosted.jsonl"
    path.write_bytes(gzip.decompress((SHARED / "data/hosted/logprobs.jsonl.gz").read_bytes()))
    told = [(one.endpoint[:10], one.since_check[5:10]) for one in backtest(read_log(path)).changes]
    assert told[-2:] == [("qwen/qwen3", "08-19"), ("meta-llama", "08-20")]
    assert [name for name, _ in told[:-2]] in ([], ["meta-llama"], ["meta-llama"] * 2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"endpoint": "e", "che', "one JSON object on each line"),
        ("[]", "one JSON object on each line"),
        ('{"endpoint": "e", "check": 1}', "'prompt' is missing"),
        ('{"endpoint": "e", "check": 1, "prompt": "p", "time": "noon"}', "'time' is 'noon'"),
        ('{"endpoint": "e", "check": 1, "prompt": "p", "logprobs": {"a": "x"}}', "'logprobs.a'"),
    ],
)
def test_a_bad_line_is_named_before_any_check_is_read(tmp_path, line, cause):
    path = saved(tmp_path, checks())
    path.write_text(path.read_text() + line)
    with pytest.raises(InputError, match=f"probes.jsonl:81: .*{cause}"):
        next(read_log(path))


def test_backtest_prints_changes_and_warns_of_an_endpoint_with_too_few_checks(project):
    path = saved(project.folder, checks() + checks("brief")[:5])
    (project.folder / "driftbell.yaml").unlink()
    done = project.cli("probe", "backtest", path, "--json")
    (change,) = json.loads(done.out)
    assert done.code == 0
    assert (change["since_check"], change["opened_check"]) == ("15", "16")
    assert (change["endpoint"], change["signal"]) == ("e", "input_tokens")
    assert "'brief' has too few" in done.err
    assert "input tokens" in project.cli("probe", "backtest", path).out
