"""The two promises: programs written against a release keep working, and what it stored still opens."""

import json
import shutil
from pathlib import Path

import pytest

import cogloom
from cogloom import ScriptedModel, bench
from cogloom.stores.tables import current_format
from support.shell import cli_json, write
from support.stored import RELEASED
from support.surface import snapshot, surface


def test_the_public_surface_changes_only_on_purpose():
    fix = "Run tests/support/surface.py. If a line is gone or newly required, give the upgrade step in CHANGELOG.md."
    assert sorted(surface() ^ snapshot()) == [], fix


@pytest.fixture(params=range(1, current_format() + 1), ids="format {}".format)
def _stored(request):
    """What a release left, moved to another place. Its data folder is `home`."""
    shutil.unpack_archive(RELEASED / f"format-{request.param}.tar.xz", ".", filter="data")


@pytest.mark.usefixtures("_stored")
class TestWhatAReleaseStored:
    def test_a_finished_run_is_whole_and_can_be_shown_and_forked(self, endpoint):
        run = cli_json("runs", "show", "finished")
        assert (run["status"], run["answer"], run["user"]) == ("completed", "Edith Marlow", "ana")
        assert run["path"] == ["plan", "execute", "evaluate", "respond"]
        assert (run["verdicts"][0]["recommendation"], run["confidence"]) == ("TERMINATE", 0.8)
        asked = [event["request"] for event in run["events"] if event["type"] == "model_called"]
        assert len(asked) == run["usage"]["model_calls"] == 4
        assert all("Who designed the viaduct?" in request["messages"][-1]["content"] for request in asked)

        cli_json("view", "finished", "-o", "run.html")
        assert "Edith Marlow" in Path("run.html").read_text("utf-8")
        fork = cli_json("fork", "finished", "--at", "evaluate", "--route", "escalate", "--model", "openai:m", code=3)
        assert fork["path"][-1] == "ask"

    def test_a_run_that_asked_a_question_takes_its_answer(self):
        model = ScriptedModel(text="Her brother")
        run = cogloom.load("planner.yaml").resume("asking", answer="It was her brother.", model=model)
        assert (run.status, run.answer) == ("completed", "Her brother")
        assert [finding.text for finding in run.findings] == ["Edith Marlow", "It was her brother."]

    def test_a_run_that_waited_for_approval_goes_on_and_repeats_nothing(self):
        write("old", "A file.")
        Path("made").rmdir()
        (pending,) = cli_json("runs", "show", "approving")["pending"]
        assert cli_json("resume", "approving", "--approve", pending["id"])["status"] == "completed"
        assert Path("bin").read_text() == "A file."
        assert not Path("made").exists()

    def test_facts_keep_their_history_and_are_found(self, memory):
        assert memory.search("Which city is her home?", user="ana")[0].text == "Ana lives in Lyon."
        assert [item.text for item in memory.history(user="ana")] == ["Ana lives in Nantes.", "Ana lives in Lyon."]

    def test_an_export_of_memory_is_imported(self):
        cli_json("memory", "import", "memory.json", COGLOOM_HOME="other")
        listed = cli_json("memory", "list", "--user", "ana", COGLOOM_HOME="other")["items"]
        assert {item["text"] for item in listed} == {"Ana keeps bees.", "Ana lives in Lyon."}

    def test_an_agent_goes_on_with_its_compacted_thread(self):
        model = ScriptedModel(text="Noted.")
        with cogloom.Agent.load("Ada", "chat.yaml", model=model) as ada:
            assert (ada.character.adjectives, ada.cache.get("visits")) == (["friendly"], 9)
            ada.handle("Which order was it?", user="bo", thread="long")
        prompt = str(model.requests[-1])
        assert "ZX-4471" in prompt
        assert prompt.count("And so on") < 8 * 40

    @pytest.mark.parametrize("baseline", ["last", "eval.json"])
    def test_an_eval_is_a_baseline_for_a_replay_of_its_recording(self, baseline):
        made = cogloom.evaluate("suite.yaml", replay="all", baseline=baseline)
        assert made.scores == {"contains": 0.5}
        assert (made.baseline["contains"]["change"], made.baseline["contains"]["pairs"]) == (0, 2)

    def test_an_eval_is_resumed_with_another_model_and_then_reused(self):
        stored, model = (
            json.loads(Path("eval.json").read_text("utf-8")),
            ScriptedModel(text=lambda request: "Lima" if "Peru" in str(request) else "N'Djamena"),
        )
        for _ in range(2):
            made = cogloom.evaluate("suite.yaml", model=model, resume="last")
            assert made.scores == {"contains": 1}
            assert len(model.requests) == 2
        against = cogloom.evaluate("suite.yaml", model=model, baseline=stored["eval_id"])
        assert against.baseline["contains"]["change"] == 0.5

    def test_a_benchmarks_report_is_read(self):
        assert (bench.read("context.json").total_tasks, bench.read("context.json").overall_accuracy) == (2, 0)


@pytest.mark.parametrize("_stored", range(2, current_format() + 1), indirect=True)
@pytest.mark.usefixtures("_stored")
class TestWhatWasStoredFromFormat2On:
    def test_branches_that_wait_in_a_review_and_in_a_langgraph_app_go_on(self):
        Path("begun").unlink()
        ids = {each.node.partition("/")[0]: each.id for each in cogloom.load_run("branching").pending}

        run = cogloom.load("branches.yaml").resume("branching", edit={ids["check"]: "Mine"}, answer={ids["app"]: "Red"})

        assert run.answer == "Mine, 401, Red"
        assert not Path("begun").exists()

    def test_comparisons_blame_and_a_tuning_are_shown(self):
        worse, tuning = Path("ids.txt").read_text().split()
        for id, parts in [
            (worse, ["6 regressed", "stronger model rescued", '"model 2"']),
            (tuning, ["that the search never saw"]),
        ]:
            cli_json("view", id, "-o", "page.html")
            assert [part for part in parts if part not in Path("page.html").read_text("utf-8")] == []
