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
    files = {
        folder / path.relative_to(_STARTER).with_name(path.name.replace("gitignore", ".gitignore")): path.read_bytes()
        for path in sorted(_STARTER.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    files = {path: content for path, content in files.items() if not (path.name == ".gitignore" and path.exists())}
    if taken := [str(path) for path in files if path.exists()]:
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
        say(
            "\n".join(
                [
                    *(f"Wrote {path}" for path in files),
                    "",
                    "Try it:",
                    f'  cogloom run {shlex.quote(graph)} "{QUESTION}"',
                ]
            )
        )
