import platform
from dataclasses import asdict
from pathlib import Path

import click

from cogloom.cli.output import common_options, print_json, say
from cogloom.models.spec import EXAMPLE


@click.command("doctor")
@click.argument("graph", required=False, type=click.Path(path_type=Path, readable=False))
@click.option("--model", help=f"The model to try, such as {EXAMPLE}.")
@common_options
def command(graph: Path | None, model: str | None, as_json: bool) -> None:
    """Try a model, or those of GRAPH, and say what each supports."""
    from importlib.metadata import version

    from cogloom.cli.progress import announce_embedded
    from cogloom.models.doctor import probe
    from cogloom.models.factory import open_model, override
    from cogloom.spec.loader import load_file
    from cogloom.spec.model_roles import Roles, embedded
    from cogloom.stores.connect import home
    from cogloom.util.concurrency import run_blocking
    from cogloom.util.errors import GraphError, Problem

    chosen = override(model)
    specs = [chosen or embedded()]
    if graph and not chosen:
        program = load_file(graph)
        found = [*Roles(None).within(program).in_use(program), *program.models.values()]
        problems = [spec for spec in found if isinstance(spec, Problem)]
        if problems:
            raise GraphError(problems)
        specs = list({id(spec): spec for spec in found if not isinstance(spec, Problem)}.values())
    for spec in specs:
        announce_embedded(spec)
    setting = {"version": version("cogloom"), "python": platform.python_version(), "home": str(home())}
    if not as_json:
        say("Cogloom {version} on Python {python}, with its data in {home}".format(**setting))
    reports = []
    for opened in map(open_model, specs):
        abilities = run_blocking(probe(opened))
        reports.append({"model": opened.name, "abilities": [asdict(ability) for ability in abilities]})
        if not as_json:
            lines = ["", opened.name]
            for ability in abilities:
                supported = "yes" if ability.supported else "no"
                lines.append(f"  {ability.name.replace('_', ' '):<14}{supported:<5}{ability.detail}")
            say("\n".join(lines))
    if as_json:
        print_json({**setting, "models": reports})
