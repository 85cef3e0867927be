"""The base of the records that are stored, printed as JSON and described by OpenAPI.

Ids are opaque text.
"""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Value = TypeVar("Value")
Internal = Annotated[Value, Field(exclude=True)]  # stored, but no part of the JSON


class Record(BaseModel):
    # A command uses few of the records, so each is compiled when it is first needed.
    model_config = ConfigDict(defer_build=True, json_schema_serialization_defaults_required=True)
