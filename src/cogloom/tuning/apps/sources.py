"""Tells who wrote a prompt: reads the texts in the user's own files, and knows those that frameworks add."""

import ast
import os
import sys
import sysconfig
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from cogloom.evals.suites.suite import Suite
from cogloom.tuning.apps.wording import Wording
from cogloom.util.values import digest

_FRAMEWORKS = ("deepagents", "langchain", "langgraph")  # What their packages' names begin with.
_INSTALLED = {"site-packages", "dist-packages"}
_PROMPT_FILES = (".md", ".j2", ".jinja", ".jinja2", ".prompt")
_OPENING = 40  # Characters by which a framework's text is known.


@dataclass(frozen=True)
class Literal:
    """A text in one of the user's files."""

    wording: Wording
    file: Path
    line: int

    @property
    def place(self) -> str:
        file = self.file
        with suppress(ValueError):  # It is on another drive.
            file = Path(os.path.relpath(file))
        return f"{file.as_posix()}:{self.line}"


class Sources:
    """The user's files: the modules of their project that have been imported, and the prompts' files that those name.

    They are only read.
    """

    def __init__(self, suite: Suite) -> None:
        self.literals: list[Literal] = []
        self._texts: dict[Path, str] = {}
        for module in _find_user_modules(_find_project_folders(suite)):
            literals = _parse_literals(module, self._read(module))
            self.literals += literals
            for file in {file for literal in literals for file in _find_prompt_files(literal)}:
                self.literals.append(Literal(Wording.parse(self._read(file)), file, 1))

    @cached_property
    def fingerprint(self) -> str:
        """A digest that changes when the user edits a prompt, even one that is not in the app's main file."""
        return digest(sorted(self._texts.values()))

    def _read(self, file: Path) -> str:
        try:
            self._texts[file] = file.read_text("utf-8-sig", errors="replace")
        except OSError:
            return ""
        return self._texts[file]


def cut_framework_text(prompt: str) -> str:
    """Returns a system prompt up to the first text of a framework's, since those come after the user's."""
    for name, module in list(sys.modules.items()):
        if not name.startswith(_FRAMEWORKS):
            continue
        for key, value in list(getattr(module, "__dict__", {}).items()):
            if isinstance(value, str) and not key.startswith("__") and len(value.strip()) >= _OPENING:
                prompt = prompt.partition(value.strip()[:_OPENING])[0]
    return prompt


def _find_project_folders(suite: Suite) -> list[Path]:
    """Returns the working folder, the suite's, and that of the file or the package that has the app."""
    variant = next(iter(suite.spec.variants.values()), None)
    reference = variant.graph if variant and variant.graph else suite.spec.graph
    name = str(reference).rpartition(":")[0]
    folders = [Path.cwd(), suite.source.folder]
    if name.endswith(".py"):
        folders.append((suite.source.folder / name).parent)
    else:
        folders += map(Path, getattr(sys.modules.get(name.partition(".")[0]), "__path__", ()))
    return [folder.resolve() for folder in folders]


def _find_user_modules(folders: Sequence[Path]) -> list[Path]:
    """Returns the files of the imported modules in some folders, but for libraries, tests and the running script."""
    libraries = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[2])
    files = set()
    for name, module in list(sys.modules.items()):
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        is_a_caller = name in ("__main__", "__mp_main__") or file.name.startswith("test_")
        if is_a_caller or file.suffix != ".py" or _INSTALLED.intersection(file.parts):
            continue
        file = file.resolve()
        if any(map(file.is_relative_to, folders)) and not any(map(file.is_relative_to, libraries)):
            files.add(file)
    return sorted(files)


@lru_cache(maxsize=1024)
def _parse_literals(file: Path, code: str) -> list[Literal]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Importing it has given them already.
            tree = ast.parse(code)
    except (SyntaxError, ValueError):  # It has been edited since.
        return []
    return [Literal(wording, file, line) for wording, line in _walk_strings(tree)]


def _walk_strings(node: ast.AST) -> Iterator[tuple[Wording, int]]:
    if isinstance(node, ast.JoinedStr):
        yield _parse_f_string(node), node.lineno
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield Wording.parse(node.value), node.lineno
    else:
        for child in ast.iter_child_nodes(node):
            yield from _walk_strings(child)


def _parse_f_string(node: ast.JoinedStr) -> Wording:
    text = ""
    fields = []
    for part in node.values:
        if isinstance(part, ast.Constant):
            text += str(part.value).replace("{", "{{").replace("}", "}}")
        else:
            fields.append(ast.unparse(part))
            text += fields[-1]
    return Wording(text.strip(), fields)


def _find_prompt_files(literal: Literal) -> list[Path]:
    """Returns the files of prompts that a text in a module may name."""
    name = literal.wording.text
    is_a_prompts_name = name.endswith(_PROMPT_FILES) or (name.endswith(".txt") and "prompt" in name.lower())
    if not is_a_prompts_name or literal.wording.fields:
        return []
    folders = (literal.file.parent, literal.file.parent / "prompts", Path.cwd())
    return [folder / name for folder in folders if os.path.isfile(folder / name)]  # noqa: PTH113 - It never raises.
