"""The tools of graphs/analyst.yaml, which have to stay in their folder."""

import subprocess
import sys
from pathlib import Path

import pytest

import cogloom
from cogloom import ScriptedModel
from support.jobs import approving, results_in

ROOT = Path(__file__).parents[2]


@pytest.fixture
def use(monkeypatch):
    """Has the analyst make one call, and returns what it was told and whether the call was judged."""
    subprocess.run([sys.executable, ROOT / "stores/sales.py", "work"], check=True, capture_output=True)
    Path("secret.csv").write_text("password\nhunter2\n")
    Path("work/links").mkdir()
    Path("work/links/TASK.md").symlink_to(Path("secret.csv").absolute())
    monkeypatch.setenv("FOLDER", "work")
    graph = cogloom.load(ROOT / "graphs/analyst.yaml")

    def use(tool, **arguments):
        replies = [ScriptedModel.call(tool, **arguments), "Done."]
        model = ScriptedModel(Plan={"steps": []}, text=replies, EvaluationResult=approving)
        run = graph.run("Go.", model=model)
        (told,) = [text for request in model.requests for text in results_in(request)]
        return told, any(verdict.action for verdict in run.verdicts)

    return use


def test_only_a_command_that_changes_something_is_judged(use):
    assert use("shell", command="grep -c 'paid|x' -E data/*.csv | cut -d: -f1 | head -1") == (
        "data/berlin.csv\n",
        False,
    )
    assert use("shell", command="head -3 data/leeds.csv > out/a.csv") == ("Wrote 3 lines to out/a.csv.", True)
    assert use("sql", query='SELECT count(*) AS n FROM "out/a.csv"') == ("n\n2\n", False)
    assert use("sql", query="SELECT 1", save_as="out/b.csv") == ("Wrote 2 lines to out/b.csv.", True)
    assert use("shell", command="rm out/a.csv") == ("It gave no output.", True)


def test_nothing_outside_the_folder_is_reached(use):
    commands = [
        "cat ../secret.csv",
        f"cat {Path('secret.csv').absolute()}",
        "cat .*/secret.csv",
        "cat links/*",
        "diff . links",
        "cp TASK.md links",
        "grep -f ../secret.csv TASK.md",
        "sort -o ../secret.csv TASK.md",
        "sort --compress-program=sh TASK.md",
        "cat TASK.md > links/TASK.md",
        "ls; cat ../secret.csv",
        "cat $(ls ..)",
        "sh -c ls",
        "mkdir -p ../beside/../work/x",
        "ls ../*/../work/TASK.md",
        "cat 'TASK.md",
    ]
    told = [use("shell", command=command)[0] for command in commands]
    told.append(use("write_file", path="../secret.csv", text="")[0])
    told.append(use("sql", query='SELECT * FROM "../secret.csv"')[0])
    told.append(use("sql", query="ATTACH 'new.db' AS new")[0])

    assert [text for text in told if not text.startswith("Error") or "hunter2" in text] == []
    assert "hunter2" not in use("shell", command="grep -r hunter")[0]
    assert Path("secret.csv").read_text() == "password\nhunter2\n"


def test_a_name_with_brackets_is_no_pattern(use):
    Path("work/a1.csv").touch()
    Path("work/a[1].csv").touch()

    use("shell", command="rm 'a[1].csv'")

    assert [path.name for path in Path("work").glob("*.csv")] == ["a1.csv"]
