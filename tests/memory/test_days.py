"""A memory's day is the day on its speaker's calendar, wherever it is read."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from cogloom import Memory, ScriptedModel
from cogloom.stores.connect import home
from support.agents import one_node
from support.shell import cli, write

EVENING = "2026-06-30T19:30:00-08:00"  # In UTC, this is the first of July.
VISIT = {"text": "My dentist visit is tomorrow.", "speaker": "Ana", "thread": "t"}


@pytest.fixture(params=["PST8", "NZT-13"], autouse=True)
def zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield datetime.now().astimezone().tzinfo
    time.tzset()


@pytest.fixture
def memory(endpoint, monkeypatch):
    monkeypatch.setenv("COGLOOM_EMBEDDER", "openai:words")
    with Memory.open() as opened:
        yield opened


def recall(question):
    return one_node("recall", output="recalled").run(question, model=ScriptedModel()).output


@pytest.mark.parametrize("kind", ["fact", "message"])
@pytest.mark.parametrize("written", [EVENING, "2026-06-30", "2026-06-30T23:30:00", "2026-06-30T00:30:00+13:00"])
def test_it_is_recalled_with_the_day_that_was_written(memory, kind, written):
    memory.add(VISIT | {"kind": kind, "time": written})

    assert "2026-06-30" in recall("My dentist visit is when?")


@pytest.mark.parametrize("given", [{}, {"time": 1782876600}])
def test_a_time_that_names_no_day_is_on_the_machines_clock(memory, zone, given):
    memory.add(VISIT | given)

    assert memory.list()[0].time.utcoffset() == zone.utcoffset(None)


def test_an_import_and_an_export_keep_the_offset(memory):
    cli("memory", "import", write("said.csv", f"text,time\nAna signed the lease.,{EVENING}\n"))

    exported = json.loads(cli("memory", "export").stdout)

    assert exported["items"][0]["time"] == EVENING


def test_a_message_is_a_repeat_in_whichever_zone_its_time_is_written(memory):
    ids = memory.add([VISIT | {"kind": "message", "time": each} for each in (EVENING, "2026-07-01T03:30:00Z")])

    assert ids[0] == ids[1]


def test_a_question_about_a_month_goes_by_the_speakers_calendar(memory):
    times = {"june": EVENING, "july": "2026-07-01T00:30:00+13:00"}
    memory.add([VISIT | {"kind": "message", "id": id, "thread": id, "time": time} for id, time in times.items()])

    assert memory.search("dentist visit in June")[0].id == "june"
    assert memory.search("dentist visit in July")[0].id == "july"


def test_a_memory_from_before_zones_were_kept_has_its_likeliest_day(memory, zone):
    dated = datetime(2026, 3, 1, tzinfo=UTC)
    clocked = datetime(2026, 3, 1, 3, tzinfo=UTC) + timedelta(microseconds=250)
    memory.add([{"text": "Imported.", "time": dated}, {"text": "Said in a run.", "time": clocked}])
    with closing(sqlite3.connect(home() / "cogloom.db")) as database, database:
        database.execute("UPDATE memories SET utc_offset = NULL")

    times = [item.time.isoformat() for item in memory.list()]

    assert times == [dated.isoformat(), clocked.astimezone(zone).isoformat()]
