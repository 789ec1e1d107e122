"""How a graph declares a tool."""

import os
import re
import shlex
import shutil
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from cogloom.core.limits import Seconds
from cogloom.util.frozen import Address, Frozen, value_error
from cogloom.util.imports import Function
from cogloom.util.schemas import SchemaSetting

BUILT_IN = {"search_documents": "cogloom.tools.search:search_documents"}
_ONE_TOOL_EACH = "Give each server its own key under `tools`, and paste its entry as the `mcp` of that key."
_NO_LOGIN = 'Cogloom does no OAuth login. Send a token, as in headers: {Authorization: "Bearer ${TOKEN}"}.'
_NO_APPROVAL = "Remove it. Calls wait for a person only if you set `approval` beside `mcp`."
_KEYS_OF_OTHER_CLIENTS = {
    "mcpServers": _ONE_TOOL_EACH,
    "servers": _ONE_TOOL_EACH,
    "auth": _NO_LOGIN,
    "oauth": _NO_LOGIN,
    "autoApprove": _NO_APPROVAL,
    "alwaysAllow": _NO_APPROVAL,
    "disabled": "Remove it. To turn a server off, remove its entry.",
    "transport": 'Call it "type".',
}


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


def _split_command(command: Any) -> Any:
    """Splits a command as a shell does, unless all of it is the path of a program.

    Beside a Windows path, a backslash is no escape.
    """
    if not isinstance(command, str):
        return command
    if shutil.which(command):
        return [command]
    words = shlex.shlex(command, posix=True)
    words.whitespace_split = True
    words.commenters = ""
    if os.name == "nt" or re.search(r"\b[A-Za-z]:\\", command):
        words.escape = ""
    return list(words)


def _name_transport(name: Any) -> Any:
    return "http" if name in ("streamable-http", "streamable_http", "streamableHttp") else name


class McpSpec(Frozen):
    """How to reach an MCP server, in the keys of an entry of mcp.json."""

    type: Annotated[Literal["stdio", "http", "sse"] | None, BeforeValidator(_name_transport)] = Field(
        None, description="The transport. Without it, a url is tried as streamable HTTP, and then as SSE."
    )
    command: Annotated[list[str], BeforeValidator(_split_command)] = []
    args: list[str] = Field([], description="Further arguments of the command.")
    env: dict[str, str] = Field({}, description="The command gets these variables, and of ours only PATH and the like.")
    env_file: str | None = Field(None, alias="envFile", description="A file of further variables for the command.")
    cwd: str | None = Field(None, description="Where the command starts, in place of the graph file's folder.")
    url: Address | None = None
    headers: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _explain_keys_of_other_clients(cls, value: Any) -> Any:
        for key, fix in _KEYS_OF_OTHER_CLIENTS.items():
            if isinstance(value, dict) and key in value:
                raise value_error("unknown-key", f'an MCP server\'s entry has no "{key}" here. {fix}')
        return value

    @model_validator(mode="after")
    def _names_one_server(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise value_error("bad-value", 'give an MCP server either a "command" or a "url".')
        if self.type and (self.type == "stdio") != bool(self.command):
            needed = "command" if self.type == "stdio" else "url"
            raise value_error("bad-value", f'the type {self.type} goes with a "{needed}". Give one, or remove "type".')
        return self


def _refuse_pasted_entry(tool: dict[str, Any]) -> None:
    """Raises an error that says what to write, if an entry of mcp.json or a list of them stands for a tool."""
    if "command" in tool or "url" in tool:
        raise value_error("missing-key", 'this looks like an MCP server. Put its keys under "mcp".')
    if any(isinstance(entry, dict) and ("command" in entry or "url" in entry) for entry in tool.values()):
        raise value_error("missing-key", f'"mcp" is missing. {_ONE_TOOL_EACH}')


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
        if value and "use" not in value and "mcp" not in value:
            _refuse_pasted_entry(value)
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
