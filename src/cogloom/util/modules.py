"""Imports a project's Python files, each once, by whatever name it is reached.

A file can import its neighbours, its package and what is at the project's root. Those folders go at the end of
`sys.path`, so that they shadow nothing that is installed.
"""

import importlib
import re
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from cogloom.util.files import read_bytes
from cogloom.util.origin import kept_folder
from cogloom.util.values import digest

_MAX_BYTES = 16 * 2**20
_RELATIVE_IMPORT = re.compile(rb"^\s*from \.", re.M)
_loading = threading.RLock()
_folders: set[Path] = set()  # The projects'.
_added: list[str] = []  # Those of them that were not on `sys.path` already.
_modules: dict[Path, tuple[ModuleType, bytes]] = {}  # Each with the source that it was made from.
_needs: dict[Path, set[Path]] = {}  # For a file, the others that were imported with it.


def loaded_files() -> set[Path]:
    with _loading:
        return set(_modules)


def forget_if_edited() -> None:
    """Forgets all of the projects' modules if one was edited, since any of them may hold a part of that one."""
    with _loading:
        if any(map(_is_edited, _modules)):
            _forget(set(_modules))


def _is_edited(path: Path) -> bool:
    return not path.is_file() or path.read_bytes() != _modules[path][1]


def load(name: str, graph_folder: Path) -> ModuleType:
    with _loading:
        _look_in(_project_folders(graph_folder))
        return importlib.import_module(name)


def load_file(path: Path, graph_folder: Path) -> ModuleType:
    """Imports a Python file. It loads afresh if it was edited, or if a file that it imported was."""
    source = read_bytes(path, _MAX_BYTES)
    path = path.resolve()
    with _loading:
        _forget_edits_behind(path)
        root = _folder_above_packages(path)
        _look_in([path.parent, root, *_project_folders(graph_folder)])
        if module := _find_imported(path):
            return module
        names = [part.replace(".", "_") for part in path.relative_to(root).with_suffix("").parts]
        *packages, stem = names
        if not _is_importable_from(names[0], root) or (not packages and _RELATIVE_IMPORT.search(source)):
            packages.insert(0, _make_package(root))
        if packages:
            importlib.import_module(".".join(packages))
        if path in _modules:  # Its package has imported it.
            return _modules[path][0]
        return _import_as(".".join([*packages, stem]), path)


def _forget_edits_behind(path: Path) -> None:
    """Forgets whichever of a file and its imports were edited, and the files that imported those."""
    needed = {path, *_needs.get(path, ())} & _modules.keys()
    edited = set(filter(_is_edited, needed))
    if edited:
        importers = {file for file, imports in _needs.items() if imports & edited}
        _forget(edited | importers)


def _folder_above_packages(path: Path) -> Path:
    folder = path.parent
    while (folder / "__init__.py").is_file() and folder != folder.parent:
        folder = folder.parent
    return folder


def _project_folders(graph_folder: Path) -> list[Path]:
    """Returns the graph's folder, its project's root and the working directory."""
    folder = graph_folder.resolve()
    return [folder, _find_project_root(folder), kept_folder().resolve()]


def _find_project_root(folder: Path) -> Path:
    for candidate in (folder, *folder.parents):
        if (candidate / "pyproject.toml").exists() or (candidate / ".git").exists():
            return candidate
    return folder


def _look_in(folders: Sequence[Path]) -> None:
    """Puts folders on `sys.path`, before those of other projects."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    _folders.update(folders)
    theirs = [entry for entry in sys.path if entry not in _added]
    ours = [entry for entry in dict.fromkeys([*map(str, folders), *_added]) if entry not in theirs]
    importlib.invalidate_caches()
    if sys.path == [*theirs, *ours]:
        return
    sys.path[:] = [*theirs, *ours]
    _added[:] = ours
    _drop_shadowed_names()


def _drop_shadowed_names() -> None:
    """Drops from `sys.modules` the projects' names that now mean another file, so that they are imported again."""
    known = {id(module) for module, _ in _modules.values()}
    top_names = {name.partition(".")[0] for name, module in list(sys.modules.items()) if id(module) in known}
    for top in top_names:
        spec = PathFinder.find_spec(top)
        imported_file = getattr(sys.modules.get(top), "__file__", None)
        if spec and spec.origin != imported_file:
            shadowed = [name for name in sys.modules if name.partition(".")[0] == top]
            for name in shadowed:
                del sys.modules[name]


def _is_importable_from(name: str, root: Path) -> bool:
    """Whether a plain import of that name means the file or the package in `root`."""
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    elif name in sys.stdlib_module_names:
        return False
    else:
        origin = getattr(PathFinder.find_spec(name), "origin", None)
    return origin is not None and Path(origin) in (root / f"{name}.py", root / name / "__init__.py")


def _make_package(folder: Path) -> str:
    """Makes a package of a folder whose own name cannot be used, and returns the package's name."""
    spec = ModuleSpec(f"_cogloom_{digest(str(folder))}", None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules.setdefault(spec.name, module_from_spec(spec))
    return spec.name


def _find_imported(path: Path) -> ModuleType | None:
    """Returns a file's module, whether we or the program that uses us imported it."""
    if path in _modules:
        return _modules[path][0]
    for name, module in list(sys.modules.items()):
        if not name.endswith((path.stem, path.parent.name)):
            continue
        file = getattr(module, "__file__", None)
        if file and Path(file).resolve() == path:
            _modules[path] = module, path.read_bytes()
            return module
    return None


def _forget(paths: set[Path]) -> None:
    forgotten = {id(_modules.pop(path)[0]) for path in paths & _modules.keys()}
    names = [name for name, module in sys.modules.items() if id(module) in forgotten]
    for name in names:
        parent, _, child = name.rpartition(".")
        if parent in sys.modules:
            vars(sys.modules[parent]).pop(child, None)
        del sys.modules[name]


def _import_as(name: str, path: Path) -> ModuleType:
    spec = spec_from_file_location(name, path, loader=_Loader(name, str(path)))
    assert spec
    module = module_from_spec(spec)
    sys.modules[name] = module
    try:
        _run_source(module, path)
    except BaseException:
        sys.modules.pop(name, None)
        raise
    package, _, child = name.rpartition(".")
    if parent := sys.modules.get(package):
        vars(parent).setdefault(child, module)
    return module


def _run_source(module: ModuleType, path: Path) -> None:
    """Runs a module from its source, since compiled files miss an edit that is made within a second."""
    before = set(_modules)
    source = read_bytes(path, _MAX_BYTES)
    _modules[path] = module, source
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        _modules.pop(path, None)
        raise
    _needs[path] = _modules.keys() - before - {path}


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        del sys.modules[module.__name__]  # So that it is not found as its own earlier copy.
        path = Path(self.path).resolve()
        earlier = _find_imported(path)
        sys.modules[module.__name__] = earlier or module
        if not earlier:
            _run_source(module, path)


class _Finder:
    """Has the projects' files loaded by `_Loader`, even when a plain `import` asks for them."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if not (spec and spec.origin and type(spec.loader) is SourceFileLoader):
            return spec
        depth = name.count(".")  # How far the file is below the folder that it is imported from.
        if spec.submodule_search_locations:  # The file is a package's `__init__.py`.
            depth += 1
        if name.startswith("_cogloom_"):  # That package is the folder itself.
            depth -= 1
        parents = Path(spec.origin).parents
        if parents[min(depth, len(parents) - 1)] in _folders:
            spec.loader = _Loader(name, spec.origin)
        return spec
