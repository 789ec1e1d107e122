import shlex
from pathlib import Path

import click

from cogloom.cli.output import common_options, print_json, say
from cogloom.util.errors import InputError

_STARTER = Path(__file__).parent / "starter"
QUESTION = "Which warehouse stocks the Aurora lamp?"


@click.command("init")
@click.argument("folder", default=".", type=click.Path(path_type=Path))
@common_options
def command(folder: Path, as_json: bool) -> None:
    """Make a small working project. No file is overwritten."""
    files = _starter_files(folder)
    taken = [str(path) for path in files if path.exists()]
    if taken:
        raise InputError(f"These files already exist: {', '.join(taken)}. Nothing was written. Choose another folder.")
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise InputError(f"{error.filename} cannot be written: {error.strerror}. Choose another folder.") from error
    graph = str(folder / "graphs" / "agent.yaml")
    if as_json:
        print_json({"folder": str(folder), "graph": graph, "files": [str(path) for path in files]})
    else:
        lines = [f"Wrote {path}" for path in files]
        lines += ["", "Try it:", f'  cogloom run {shlex.quote(graph)} "{QUESTION}"']
        say("\n".join(lines))


def _starter_files(folder: Path) -> dict[Path, bytes]:
    """Returns the content of each file to write, by its path. A .gitignore that is there already is left out."""
    files = {}
    for source in sorted(_STARTER.rglob("*")):
        if not source.is_file() or "__pycache__" in source.parts:
            continue
        name = source.name.replace("gitignore", ".gitignore")
        target = folder / source.relative_to(_STARTER).with_name(name)
        if not (name == ".gitignore" and target.exists()):
            files[target] = source.read_bytes()
    return files
