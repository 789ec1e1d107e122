import click

from cogloom.cli.output import common_options, print_json


@click.command("schema")
@click.argument("kind", type=click.Choice(["graph", "suite"]), default="graph")
@common_options
def command(kind: str, as_json: bool) -> None:
    """Print the JSON Schema of graph files or of suites, for editors.

    A suite's schema leaves out the settings under `with` and `expect`, and scenarios in a file of their own.
    `cogloom eval` checks those before it calls a model.
    """
    if kind == "suite":
        from cogloom.evals.suites.json_schema import suite_file_schema

        print_json(suite_file_schema())
    else:
        from cogloom.spec.json_schema import graph_file_schema

        print_json(graph_file_schema())
