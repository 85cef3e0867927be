"""Rows as the JSON that the CLI and the API promise. This is where blind text is held back."""

from typing import Any

from sqlalchemy import Connection, Row

from monitor.history.context_length import effective_context_tokens
from monitor.store import results, runs

Document = dict[str, Any]

IDS = ("id", "since_run", "opened_run", "resolved_run")
RUN_FIELDS = """
    id monitor slot started_at finished_at trigger purpose verdict problem label endpoint model
    model_version served metadata revision evalset evalset_pin setup params price product_version
    cases repeats graded correct errors ungraded unsupported refused truncated accuracy
    latency_p50_ms latency_p95_ms ttft_p50_ms tokens_per_second input_tokens cached_tokens
    output_tokens reasoning_tokens cost_usd cost_per_correct_usd judge_cost_usd
""".split()  # noqa: SIM905
RESULT_FIELDS = """
    case_hash repeat category blind status correct latency_ms ttft_ms first_answer_ms
    tokens_per_second input_tokens cached_tokens cache_write_tokens output_tokens reasoning_tokens
    cost_usd attempts finish_reason request_id served_model fingerprint weights upstream
    judge_model judge_cost_usd
""".split()  # noqa: SIM905
# A grader's reason, and even an endpoint's error, may quote the case.
RESULT_TEXT = ("reason", "output", "reasoning", "refusal", "tool_calls", "messages", "expected")
INCIDENT_FIELDS = """
    id monitor metric severity opened_at resolved_at resolution since_run opened_run resolved_run
    acknowledged_at evidence
""".split()  # noqa: SIM905
ALERT_FIELDS = """
    id channel monitor type title body created_at state attempts next_attempt_at delivered_at error
""".split()  # noqa: SIM905


def run_document(run: Row[Any]) -> Document:
    splits = {name: _scored(tally) for name, tally in (run.splits or {}).items()}
    dev, blind = (splits.get(name, {}).get("accuracy") for name in ("dev", "blind"))
    return _pick(run, RUN_FIELDS) | {
        "served": run.served or [],
        "metadata": run.metadata or {},
        "categories": [
            {"name": name} | _scored(tally) for name, tally in (run.categories or {}).items()
        ],
        "splits": splits or None,
        "blind_gap": None if dev is None or blind is None else dev - blind,
        "context_map": run.context_map,
        "effective_context_tokens": effective_context_tokens(run.context_map or []),
    }


def run_with_results(connection: Connection, run_id: str, *, reveal: bool = False) -> Document:
    run = runs.get(connection, run_id)
    own = [result_document(row, reveal=reveal) for row in results.of_run(connection, run.id)]
    return run_document(run) | {"results": own}


def result_document(result: Row[Any], *, reveal: bool = False) -> Document:
    """For a row of `store.results.of_run`."""
    hidden = result.blind and not reveal
    text = dict.fromkeys(RESULT_TEXT) if hidden else _pick(result, RESULT_TEXT)
    return {"case": result.case_id} | _pick(result, RESULT_FIELDS) | text


def incident_document(incident: Row[Any]) -> Document:
    return _pick(incident, INCIDENT_FIELDS) | {
        "state": "resolved" if incident.resolved_at else "open",
        "summary": incident.evidence["headline"],
    }


def alert_document(alert: Row[Any]) -> Document:
    return _pick(alert, ALERT_FIELDS)


def _pick(row: Row[Any], names: list[str] | tuple[str, ...]) -> Document:
    values = row._mapping
    picked = {name: values[name] for name in names}
    # As text, like the run labels that `backtest` echoes.
    return picked | {name: str(picked[name]) for name in IDS if picked.get(name) is not None}


def _scored(tally: Document) -> Document:
    return tally | {"accuracy": tally["correct"] / tally["graded"] if tally["graded"] else None}
