"""The list of commands, grouped by job as `cogloom --help` shows them."""

import importlib

import click

COMMANDS_BY_JOB = {
    "Build and run": {
        "init": "Make a small working project.",
        "check": "List a graph's or a suite's problems, and a run's highest cost.",
        "draw": "Draw a graph.",
        "run": "Run a graph or a LangGraph app on one input.",
        "chat": "Talk to a graph, a line at a time.",
        "resume": "Go on with a run that waits or has stopped.",
        "fork": "Branch a past run into a new one.",
        "memory": "Inspect and change what agents remember.",
        "compact": "Try a compaction strategy on a conversation.",
        "doctor": "Try a model, and say what it supports.",
        "schema": "Print the JSON Schema of graph files or suites.",
    },
    "Test and find causes": {
        "eval": "Score a graph on a suite of scenarios.",
        "view": "Look at runs and evals in a browser.",
        "blame": "Find where a failing case or a real run went wrong.",
        "tune": "Search for prompts and settings that raise a suite's score.",
    },
    "Serve and watch": {
        "serve": "Serve graphs or LangGraph apps over HTTP.",
        "keys": "Add, list and remove the server's keys.",
        "runs": "List, show, rate and sum up past runs, or make tests of them.",
    },
    "Scale out": {
        "worker": "Take runs and eval cases from Temporal.",
        "stack": "Run Postgres, Chroma and Temporal on this machine.",
        "copy": "Copy the data folder into the shared stores.",
    },
    "Characters, plugins and benchmarks": {
        "character": "Check a character file, and show its prompt.",
        "agents": "See and switch the agents that have a character or plugins.",
        "bench": "Measure a model or a graph on ready-made tasks.",
    },
}
COMMANDS = [name for summaries in COMMANDS_BY_JOB.values() for name in summaries]


class CommandMenu(click.Group):
    """Imports only the command that was asked for, and none to print the help."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"cogloom.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))  # The summaries line up across the groups.
        for job, summaries in COMMANDS_BY_JOB.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in summaries.items()])
