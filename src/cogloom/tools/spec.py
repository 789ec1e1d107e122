"""How a graph declares a tool."""

import os
import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from cogloom.core.limits import Seconds
from cogloom.util.frozen import Address, Frozen, value_error
from cogloom.util.imports import Function
from cogloom.util.schemas import SchemaSetting

BUILT_IN = {"search_documents": "cogloom.tools.search:search_documents"}


class Approval(Frozen):
    by: Literal["operator", "user"] = "operator"
    when: Function | None = Field(None, description="file.py:name of a function that says whether to ask.")
    tools: list[str] | None = Field(None, description="For an MCP server: only these of its tools.")

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        if value is True or str(value).lower() == "required":
            return {}
        raise value_error(
            "bad-value", "write `approval: required`, or {by: user, when: file.py:name}, or leave it out."
        )


def _words(command: Any) -> Any:
    """As a shell splits it. Beside a Windows path, a backslash is no escape."""
    if not isinstance(command, str):
        return command
    words = shlex.shlex(command, posix=True)
    words.whitespace_split = True
    words.commenters = ""
    if os.name == "nt" or re.search(r"\b[A-Za-z]:\\", command):
        words.escape = ""
    return list(words)


class McpSpec(Frozen):
    command: Annotated[list[str], BeforeValidator(_words)] = []
    env: dict[str, str] = Field({}, description="The command gets these variables, and of ours only PATH and the like.")
    url: Address | None = None
    headers: dict[str, str] = {}

    @model_validator(mode="after")
    def _names_one_server(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise value_error("bad-value", 'give an MCP server either a "command" or a "url".')
        return self


class ToolSpec(Frozen):
    use: Annotated[Any, WithJsonSchema({"type": "string"})] = Field(
        None, description="search_documents, file.py:name, package.module:name, or a graph's file"
    )
    mcp: McpSpec | None = None
    allow: list[str] | None = Field(None, description="For an MCP server: the only tools that are offered.")
    settings: dict[str, Any] = Field({}, alias="with", description="Arguments fixed here and hidden from the model.")
    description: str | None = Field(None, description="What the model is told, in place of the docstring.")
    parameters: SchemaSetting | None = Field(None, description="A JSON Schema, in place of the function's signature.")
    ends_turn: bool | list[str] = Field(False, description="Its result is the reply. For MCP, or which tools.")
    timeout: Seconds = 120
    approval: Approval | None = None
    validator: Function | None = Field(None, alias="validate", description="A function that says when to offer it.")
    read_only: bool | list[str] | Function = Field(
        False, description="It changes nothing. For MCP, or which tools. Or file.py:name of a test of its arguments."
    )
    idempotent: bool | list[str] = Field(False, description="Running it twice does no harm. For MCP, or which tools.")

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        value = value if isinstance(value, dict) or value is None else {"use": value}
        is_built_in = value is not None and isinstance(value.get("use"), str) and value["use"] in BUILT_IN
        return {"read_only": True, **value} if is_built_in else value

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if (self.use is None) == (self.mcp is None):
            raise value_error("missing-key", 'give a tool either "use" (file.py:name) or "mcp".')
        if self.mcp is None and self.named_on_server:
            raise value_error("bad-value", "lists of tool names are for MCP servers. Remove the list.")
        if self.mcp and (self.settings or self.description or self.parameters):
            fix = "Remove `with`, `description` and `parameters`."
            raise value_error("bad-value", f"an MCP server describes its own tools. {fix}")
        if self.parameters and self.parameters.json.get("type", "object") != "object":
            raise value_error("bad-schema", "`parameters` describes an object. Put each argument under `properties`.")
        return self

    @property
    def named_on_server(self) -> list[str]:
        lists = [self.allow, self.read_only, self.idempotent, self.ends_turn, self.approval and self.approval.tools]
        return [name for names in lists if isinstance(names, list) for name in names]
