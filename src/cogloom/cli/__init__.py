"""The `cogloom` command: a thin shell, with one module a command. `menu.py` lists the commands."""

import gc
import io
import os
import sys
import traceback
from pathlib import Path

import click

from cogloom.cli.menu import CommandMenu
from cogloom.cli.output import BAD_INPUT, FAILED, INTERRUPTED, prepare_streams, print_error
from cogloom.util.errors import CogloomError, InputError, describe


@click.group(
    "cogloom",
    cls=CommandMenu,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Begin with `cogloom init`. For options, see `cogloom COMMAND --help`.",
)
@click.version_option(package_name="cogloom")
@click.option("--debug", is_flag=True, expose_value=False, help="Show tracebacks.")
def _cogloom() -> None:
    """Planner-executor agents declared as graphs."""


def _read_dotenv() -> None:
    """Loads the working folder's .env file. A variable that is already set keeps its value."""
    path = Path(".env")
    if path.is_file():
        from dotenv import load_dotenv

        from cogloom.util.files import read_text

        load_dotenv(stream=io.StringIO(read_text(path)))


def _name_command(words: list[str]) -> str:
    """Returns the command that the words call, such as `cogloom runs list`. Click's parser leaves it out of errors."""
    path = ["cogloom"]
    command: click.Command = _cogloom
    for word in words:
        if not isinstance(command, click.Group):
            break
        subcommand = command.get_command(click.Context(command), word)
        if subcommand:
            path.append(word)
            command = subcommand
    return " ".join(path)


def main() -> None:
    gc.set_threshold(50_000)  # Starting up makes many objects and no garbage.
    prepare_streams()
    flags = sys.argv[1 : sys.argv.index("--")] if "--" in sys.argv else sys.argv[1:]
    as_json = "--json" in flags
    try:
        _read_dotenv()
        code = _cogloom.main(prog_name="cogloom", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        code = BAD_INPUT
    except click.UsageError as error:
        help_command = error.ctx.command_path if error.ctx else _name_command(flags)
        print_error(InputError(f"{error.format_message()} See `{help_command} --help`.", "usage"), as_json)
        code = BAD_INPUT
    except click.FileError as error:
        print_error(InputError(f"{error.format_message()}. Choose another place."), as_json)
        code = BAD_INPUT
    except (click.Abort, KeyboardInterrupt):
        code = INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = FAILED
    except Exception as error:
        if "--debug" in flags:
            traceback.print_exc()
        if isinstance(error, CogloomError):
            print_error(error, as_json)
        else:
            print_error(CogloomError(f"{describe(error)}. --debug shows where."), as_json)
        code = BAD_INPUT if isinstance(error, InputError) else FAILED
    gc.freeze()  # Or Python would spend a while on finding garbage, on its way out.
    sys.exit(code or 0)
