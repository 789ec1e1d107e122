import click

from cogloom.cli.output import common_options, print_json


@click.command("schema")
@common_options
def command(as_json: bool) -> None:
    """Print the JSON Schema of graph files, for editors."""
    from cogloom.spec.json_schema import graph_file_schema

    print_json(graph_file_schema())
