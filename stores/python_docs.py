"""Writes the documentation strings of part of Python's standard library as a folder of text files."""

import importlib
import inspect
import sys
from pathlib import Path

MODULES = """argparse base64 bisect calendar collections configparser contextlib copy csv dataclasses datetime
difflib fnmatch fractions functools getpass glob gzip hashlib heapq hmac html ipaddress itertools json logging
math operator os pathlib pickle pprint queue random re sched secrets shlex shutil statistics string subprocess
tarfile tempfile textwrap threading time timeit uuid zipfile"""


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in MODULES.split():
        module = importlib.import_module(name)
        sections = [f"# {name}\n\n{inspect.getdoc(module) or ''}"]
        for member in sorted(getattr(module, "__all__", None) or dir(module)):
            found = getattr(module, member, None)
            if callable(found) and not member.startswith("_") and found.__doc__:
                sections.append(f"# {name}.{member}\n\n{inspect.getdoc(found)}")
        (folder / f"{name}.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
