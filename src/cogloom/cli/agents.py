from __future__ import annotations

import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from cogloom.cli.output import common_options, print_json, print_json_or_text, print_table, say
from cogloom.util.errors import InputError

if TYPE_CHECKING:
    from cogloom.stores.agents import Standing, StoredAgent


@click.group("agents")
def command() -> None:
    """See and switch the agents that have run in this data folder."""


def _find_agent(name: str) -> StoredAgent:
    from cogloom.stores.agents import find_agent
    from cogloom.stores.connect import has_database, home, open_database

    if not has_database():
        raise InputError(f'There is no agent "{name}": nothing is stored in {home()}. COGLOOM_HOME names the folder.')
    return find_agent(open_database(), name)


def _format_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


@command.command("list")
@common_options
def list_agents(as_json: bool) -> None:
    """List them, each with its status."""
    from cogloom.stores.agents import agent_names
    from cogloom.stores.connect import has_database, open_database

    names = agent_names(open_database()) if has_database() else []
    agents = [_find_agent(name).read() for name in names]
    if as_json:
        print_json({"agents": [_without_definition(agent) for agent in agents]})
    elif agents:
        rows = [("AGENT", "STATUS", "ENABLED", "UPDATED")]
        for agent in agents:
            enabled = "yes" if agent.enabled else "no"
            rows.append((agent.name, agent.status, enabled, _format_time(agent.updated)))
        print_table(rows)
    else:
        say("No agent has run here. Try `cogloom chat CHARACTER.json`.", err=True)


def _without_definition(agent: Standing) -> dict[str, Any]:
    return {key: value for key, value in asdict(agent).items() if key != "definition"}


@command.command("log")
@click.argument("name")
@common_options
def log(name: str, as_json: bool) -> None:
    """Show an agent's changes, and the failures of its handlers, providers, services and tasks."""
    entries = _find_agent(name).log()
    if as_json:
        print_json({"log": entries})
        return
    rows = [("TIME", "SOURCE", "WHAT")]
    for entry in entries:
        text = f"failed: {entry['text']}" if entry["is_error"] else entry["text"]
        rows.append((_format_time(entry["time"]), entry["source"], text))
    print_table(rows)


def _switch(name: str, is_enabled: bool, as_json: bool) -> None:
    _find_agent(name).set_enabled(is_enabled)
    state = "enabled" if is_enabled else "disabled"
    print_json_or_text({"name": name, "enabled": is_enabled}, f"{name} is {state}.", as_json)


@command.command("enable")
@click.argument("name")
@common_options
def enable(name: str, as_json: bool) -> None:
    """Let an agent work again."""
    _switch(name, True, as_json)


@command.command("disable")
@click.argument("name")
@common_options
def disable(name: str, as_json: bool) -> None:
    """Make an agent refuse messages and hold its tasks, in every process."""
    _switch(name, False, as_json)
