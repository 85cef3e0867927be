"""The shapes that OpenAPI publishes, taken from the tables so that they cannot drift apart."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pydantic import ConfigDict, create_model
from sqlalchemy import Table

from monitor.history import documents
from monitor.store import tables
from monitor.store.columns import CleanText, Json, UtcTime


def _model(name: str, table: Table, fields: Iterable[str], **more: Any) -> Any:
    kinds: dict[str, Any] = {}
    for column in (table.c[field] for field in fields if field in table.c):
        known = {CleanText: str, UtcTime: datetime, type(Json): Any}.get(type(column.type))
        kind: Any = str if column.name in documents.IDS else known or column.type.python_type
        kinds[column.name] = kind | None if column.nullable and kind is not Any else kind
    return create_model(name, __config__=ConfigDict(extra="allow"), **kinds | more)


def _list_of(item: Any) -> Any:
    return list[item]


def _page(item: Any) -> Any:
    return create_model(
        f"{item.__name__}Page", items=_list_of(item), next=str | None, hint=(str | None, None)
    )


Run = _model("Run", tables.runs, documents.RUN_FIELDS)
Result = _model(
    "Result", tables.results, (*documents.RESULT_FIELDS, *documents.RESULT_TEXT), case=str
)
RunWithResults = create_model("RunWithResults", __base__=Run, results=_list_of(Result))
Incident = _model("Incident", tables.incidents, documents.INCIDENT_FIELDS, state=str, summary=str)
RunPage, IncidentPage = _page(Run), _page(Incident)
