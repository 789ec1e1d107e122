from __future__ import annotations

import time
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from cogloom.cli.output import common_options, print_json, print_table, say
from cogloom.util.errors import InputError

if TYPE_CHECKING:
    from cogloom.stores.agents import StoredAgent


@click.group("agents")
def command() -> None:
    """See and switch the agents that have run in this data folder."""


def _agent(name: str) -> StoredAgent:
    from cogloom.stores.agents import find_agent
    from cogloom.stores.connect import has_database, home, open_database

    if not has_database():
        raise InputError(f'There is no agent "{name}": nothing is stored in {home()}. COGLOOM_HOME names the folder.')
    return find_agent(open_database(), name)


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


@command.command("list")
@common_options
def list_agents(as_json: bool) -> None:
    """List them, each with its status."""
    from cogloom.stores.agents import agent_names
    from cogloom.stores.connect import has_database, open_database

    found = [_agent(name).read() for name in (agent_names(open_database()) if has_database() else ())]
    if as_json:
        print_json({"agents": [{k: v for k, v in asdict(each).items() if k != "definition"} for each in found]})
    elif found:
        rows = [(each.name, each.status, "yes" if each.enabled else "no", _when(each.updated)) for each in found]
        print_table([("AGENT", "STATUS", "ENABLED", "UPDATED"), *rows])
    else:
        say("No agent has run here. Try `cogloom chat CHARACTER.json`.", err=True)


@command.command("log")
@click.argument("name")
@common_options
def log(name: str, as_json: bool) -> None:
    """Show an agent's changes, and the failures of its handlers, providers, services and tasks."""
    entries = _agent(name).log()
    if as_json:
        print_json({"log": entries})
    else:
        rows = [(_when(e["time"]), e["source"], ("failed: " if e["is_error"] else "") + e["text"]) for e in entries]
        print_table([("TIME", "SOURCE", "WHAT"), *rows])


def _switch(name: str, is_enabled: bool, as_json: bool) -> None:
    _agent(name).set_enabled(is_enabled)
    print_json({"name": name, "enabled": is_enabled}) if as_json else say(
        f"{name} is {'en' if is_enabled else 'dis'}abled."
    )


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
