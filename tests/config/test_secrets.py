import pytest

from monitor.asking.plan import Planner
from monitor.config.load import load_config
from monitor.errors import InputError
from tests.config.test_mistakes import GOOD

SECRET = "Zq7hunter"
KEY = f"sk-{SECRET}"


@pytest.mark.parametrize(
    ("after", "added", "message"),
    [
        ("fake", f"headers: {{X-Key:{SECRET}}}", "5: endpoints.main.headers.X-Key:…: has no value"),
        ("fake", f"headers: {{X-Id:{SECRET}}}", "put a space after the colon"),
        ("fake", f"headers: {{X-Key {SECRET}}}", "5: endpoints.main.headers.X-Key …"),
        ("fake", f"headers: {{X-Key: abc,{SECRET}}}", "5: endpoints.main.headers.…"),
        ("fake", f"headers: {{X-Key:{SECRET}, X-Key:{SECRET}}}", "'X-Key:…' is already on"),
        ("fake", f"headers: [X-Key:{SECRET}]", "should be a mapping"),
        ("fake", f"api_key={SECRET}: 1", "unknown key 'api_key=…'"),
        ("fake", f"api_key: *{SECRET}", "5: no anchor"),
        ("fake", f"api_key: !{SECRET}!x", "5: invalid YAML"),
        ("fake", f"  api_key:{SECRET}", "4: endpoints.main.model: runs on into `api_key`"),
        ("fake", f"api: {KEY}", "5: endpoints.main.api: '…' is not valid"),
        ("fake", f"api: {{key: {SECRET}}}", "should be one of openai"),
        ("fake", f"api: {SECRET}\n    api_key: {SECRET}", "'…' is not valid"),
        ("fake", "api: ${MY_KEY}", "'${MY_KEY}' is not valid"),
        ("jsonl", f"params: {{api_key:{SECRET}}}", "9: monitors.m.params.api_key:…"),
        ("jsonl", f"alerts: ['slack://{SECRET}']", "there is no alert channel '…'"),
        ("jsonl", "timezone: ${MY_KEY}", "unknown time zone '${MY_KEY}'"),
        ("jsonl", f"schedule: every 6h token:{SECRET}", "'…' is not a duration"),
        ("jsonl", f"overdue_after: [{SECRET}]", "is not a duration"),
        ("cases.jsonl", f"  https://me:{SECRET}@host/cases.csv", "there is no file"),
        ("jsonl", f"\nalerts: {{ops:slack://{SECRET}}}", "alerts.ops:…: has no value"),
        ("jsonl", f"\nalerts: {{'slack://{SECRET}': {{url: x}}}}", "alerts.slack:…: a name is"),
    ],
)
def test_a_mistake_is_explained_without_the_secret(tmp_path, monkeypatch, after, added, message):
    monkeypatch.setenv("MY_KEY", SECRET)
    (file := tmp_path / "driftbell.yaml").write_text(GOOD.replace(after, f"{after}\n    {added}"))
    with pytest.raises(InputError) as mistake:
        Planner().plan(load_config(file), "m")
    assert message in str(mistake.value)
    assert SECRET.lower() not in str(mistake.value).lower()
