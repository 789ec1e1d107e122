"""How a graph declares a tool."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema, model_validator

from cogloom.core.frozen import Frozen
from cogloom.core.limits import Seconds


class ToolSpec(Frozen):
    use: Annotated[Any, WithJsonSchema({"type": "string"})] = Field(
        description="search_documents, file.py:name or package.module:name"
    )
    settings: dict[str, Any] = Field({}, alias="with", description="Arguments fixed here and hidden from the model.")
    description: str | None = Field(None, description="What the model is told, in place of the docstring.")
    timeout: Seconds = 120
    idempotent: bool | None = Field(None, description="Whether running it twice does no harm.")

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        return value if isinstance(value, dict) or value is None else {"use": value}
