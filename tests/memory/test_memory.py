"""Memory from Python, with real Chroma and the real small embedder."""

import multiprocessing
import shutil

import chromadb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cogloom import InputError, Memory, ModelError
from support import forked
from support.chats import home, stored_bytes, texts
from support.endpoint import Raw, error

FACTS = ["Ana is allergic to peanuts.", "Ana's bicycle is red.", "The invoice number is ZX-4471.", "Ana lives in Lyon."]


def said(text, speaker, thread="t", **keys):
    return {"kind": "message", "text": text, "speaker": speaker, "thread": thread, **keys}


def test_search_finds_by_meaning_and_by_exact_words(memory):
    memory.add(FACTS, user="ana")
    assert memory.search("What food must she avoid?", user="ana")[0].text == FACTS[0]
    hits = memory.search("ZX-4471", user="ana", k=3)
    assert hits[0].text == FACTS[2]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert len(hits) == 3


def test_a_threshold_leaves_out_what_is_unrelated(memory):
    memory.add(FACTS, user="ana")
    assert texts(memory.search("What colour is the bicycle?", user="ana", threshold=0.6)) == [FACTS[1]]
    assert memory.search("orbital mechanics of Jupiter", user="ana", threshold=0.4) == []


@pytest.mark.parametrize(
    ("wanted", "ids"),
    [
        ({"kind": "message"}, {"m1", "m2"}),
        ({"type": "opinion"}, {"f2"}),
        ({"thread": "t2"}, {"m2"}),
        ({"speaker": "Ana"}, {"m1"}),
        ({"since": "2026-03-02", "until": "2026-03-31"}, {"m2"}),
        ({"agent": "sales"}, {"m1", "m2", "f1", "f2"}),
        ({"agent": "support", "kind": "fact"}, {"f1", "f2", "f3"}),
    ],
)
def test_filters_narrow_a_search_and_a_list(memory, wanted, ids):
    first = said("I drink tea.", "Ana", "t1", id="m1", time="2026-03-01T09:00:00")
    second = said("Tea again?", "Bo", "t2", id="m2", time="2026-03-05T09:00:00+02:00")
    facts = [{"id": "f1", "text": "Ana drinks tea."}, {"id": "f2", "text": "Tea is best.", "type": "opinion"}]
    memory.add([first, second, *facts], user="ana")
    memory.add({"id": "f3", "text": "Ana's teapot broke."}, user="ana", agent="support")
    assert {hit.id for hit in memory.search("tea", user="ana", **wanted)} == ids
    assert {item.id for item in memory.list(user="ana", **wanted)} == ids


def test_an_answer_is_found_through_its_question_its_speaker_and_its_month(memory):
    filler = [said(f"The weather on day {n} was mild.", "Bo", f"other {n}") for n in range(12)]
    asked = [said("Which instrument do you play?", "Bo"), said("That one from my aunt.", "Ana", id="answer")]
    trips = [
        said("I went hiking.", who, f"{who} {month}", id=f"{who} {month}", time=f"2025-{month}-10")
        for who in ("Ana", "Bo")
        for month in ("03", "08")
    ]
    memory.add([*filler, *asked, *trips], user="ana")
    assert "answer" in [hit.id for hit in memory.search("Which instrument does Ana play?", user="ana", k=2)]
    assert memory.search("Where did Ana hike in March 2025?", user="ana")[0].id == "Ana 03"
    assert memory.search("Where did Bo hike in August?", user="ana")[0].id == "Bo 08"


def test_a_correction_replaces_a_fact_and_history_keeps_it(memory):
    (first,) = memory.add("Ana works at Acme.", user="ana")
    (second,) = memory.add({"text": "Ana works at Birch.", "supersedes": first}, user="ana")
    assert texts(memory.search("Where does Ana work? Acme?", user="ana")) == ["Ana works at Birch."]
    (third,) = memory.add({"text": "Ana works at Acme.", "supersedes": second}, user="ana")
    for asked in (None, first, third):
        versions = [(item.id, item.superseded_by) for item in memory.history(asked, user="ana")]
        assert versions == [(first, second), (second, third), (third, None)]


def test_a_repeat_is_one_record_and_an_opposite_is_another(memory):
    ids = memory.add(["The pool is exhausted.", "the pool is  exhausted", "The pool is not exhausted."])
    assert memory.add("The pool is exhausted!") == [ids[0]] == [ids[1]]
    assert len(memory.list()) == 2


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ({"txt": "a"}, 'Item 2 has the unknown key "txt". Did you mean "text"'),
        ({"text": "  "}, "Item 2 is wrong: text: it is blank"),
        ({"text": "a", "time": "03/01/2026"}, "no ISO time"),
        ({"text": "a", "kind": "note"}, "'fact', 'message'"),
        ({"text": "a" * 100_001}, "Split it"),
        ({"text": "a", "supersedes": "nothing"}, 'no item "nothing"'),
        ({"text": "another", "id": "first"}, "is taken"),
        ({"text": "a", "user": "bo"}, 'belongs to the user "bo"'),
        (7, "Item 2 is int"),
    ],
)
def test_a_bad_item_is_named_and_nothing_is_added(memory, item, words):
    with pytest.raises(InputError, match=words):
        memory.add([{"id": "first", "text": "Fine."}, item], user="ana")
    assert memory.export()["items"] == []


def test_any_text_is_stored_and_searched_for_as_text(memory):
    @settings(max_examples=25)
    @given(st.text(min_size=1).filter(lambda text: text.replace("\0", "").strip()), st.text())
    def check(text, query):
        (id,) = memory.add(said(text, "(*) [a", "t"))
        assert memory.list()[-1].id == id
        assert memory.list()[-1].text == text.replace("\0", "").strip()
        assert id in [hit.id for hit in memory.search(query + ' (*) [a "OR NEAR(', k=1000, threshold=0)]

    check()


def test_users_with_ids_alike_see_nothing_of_each_other_and_are_forgotten_apart(memory):
    users = ["a", "a.b", "A", "a%", "a_b", "world:a", "../a"]
    for number, user in enumerate(users):
        memory.add(f"The password hint is zebra{number}x.", user=user)
    memory.add("The password hint is shared.", user="a.b", world="a")
    assert memory.forget("a")["items"] == 1
    assert b"zebra0x" not in stored_bytes()
    found = [texts(memory.search("password hint", user=user)) for user in users]
    assert found == [[], *([f"The password hint is zebra{number}x."] for number in range(1, len(users)))]


def test_one_item_is_erased_with_its_versions(memory):
    first, _ = memory.add(["The PIN is quokka.", "The door is blue."])
    (second,) = memory.add({"text": "The PIN is wombat.", "supersedes": first})
    assert memory.delete(second) == 2
    assert [word for word in (b"quokka", b"wombat") if word in stored_bytes()] == []
    assert texts(memory.search("PIN")) == ["The door is blue."]


def test_relationships_are_directed_and_a_repeat_unites_tags(memory):
    memory.relate("ana", "bo", ["friend"])
    memory.relate("ana", "bo", ["colleague", "friend"])
    memory.relate("bo", "ana")
    seen = [(r.source, r.target, r.tags, r.interactions) for r in memory.relationships()]
    assert seen == [("ana", "bo", ["friend", "colleague"], 2), ("bo", "ana", [], 1)]


def test_another_embedder_of_the_same_size_is_refused_until_a_reindex(memory, endpoint):
    memory.add(FACTS)
    other = Memory.open(embedder="openai:hashed")
    for use in (lambda: other.search("bicycle"), lambda: other.add("More.")):
        with pytest.raises(InputError, match=r"all-MiniLM-L6-v2.*openai:hashed.*reindex"):
            use()
    assert endpoint.embedded == []
    assert other.reindex() == len(FACTS)
    assert other.search("red bicycle")[0].text == FACTS[1]
    with pytest.raises(InputError, match="reindex"):
        memory.search("bicycle")


def test_another_model_behind_the_same_name_is_noticed(endpoint):
    Memory.open(embedder="openai:hashed").add(FACTS)
    endpoint.weights = "second"
    with pytest.raises(InputError, match="is not the model that it was"):
        Memory.open(embedder={"model": "openai:hashed", "retries": 1}).search("bicycle")


def test_an_embedding_endpoint_is_retried_and_a_bad_reply_stores_nothing(endpoint):
    memory = Memory.open(embedder="openai:hashed")
    endpoint.embedding_faults = [error(429, "slow down", retry_after=0)]
    memory.add(FACTS[:1])
    endpoint.embedding_faults = [Raw({"data": [{"embedding": [1.0]}]})]
    with pytest.raises(ModelError, match="unusable embeddings"):
        memory.add(FACTS[1:])
    assert texts(memory.list()) == FACTS[:1]


def test_the_odd_ones_out_are_found_by_meaning_among_thousands_that_are_alike(memory):
    boxes = [f"Box {n} is empty." for n in range(3500)]
    memory.add([*boxes[:500], *FACTS, *boxes[500:]])
    questions = ["What food must she avoid?", "colour of the bike", "billing reference", "French city"]
    assert [memory.search(question)[0].text for question in questions] == FACTS


def overwrite(paths):
    for path in paths:
        path.write_bytes(b"\xff garbage" * 300)


@pytest.mark.parametrize(
    "damage",
    [
        shutil.rmtree,
        lambda folder: overwrite([folder / "chroma.sqlite3"]),
        lambda folder: overwrite(folder.glob("*/*")),
        lambda folder: (folder / "chroma.sqlite3").unlink(),
    ],
    ids=["missing", "database", "vectors", "no database"],
)
def test_a_missing_or_damaged_index_is_rebuilt(memory, damage):
    memory.add([*FACTS, *(f"Box {n} is empty." for n in range(1100))])
    memory.close()
    damage(home() / "chroma")
    assert memory.search("What food must she avoid?")[0].text == FACTS[0]


WORKER = """
import sys, cogloom
with cogloom.Memory.open() as memory:
    for n in range(12):
        text = f"Worker {sys.argv[1]} keeps parcel {sys.argv[1]}x{n} in aisle {n}."
        memory.add(text, user="ana")
        assert text in [hit.text for hit in memory.search(text, user="ana", k=3)]
"""


def test_eight_processes_add_and_search_at_once_and_chroma_finds_every_fact(memory):
    memory.add("This reader was here first.", user="ana")
    workers = [forked.Process(["-c", WORKER, str(number)]) for number in range(8)]
    assert [worker.wait() for worker in workers] == [0] * 8
    assert memory.search("parcel 7x11", user="ana")[0].text == "Worker 7 keeps parcel 7x11 in aisle 11."
    memory.close()
    with chromadb.PersistentClient(home() / "chroma", chromadb.Settings(anonymized_telemetry=False)) as client:
        (collection,) = client.list_collections()
        stored = collection.get(include=["embeddings"])
        nearest = collection.query(query_embeddings=stored["embeddings"], n_results=1)["ids"]
    assert sorted(id.partition(":")[2] for (id,) in nearest) == sorted(item.id for item in memory.list(user="ana"))
    assert len(nearest) == 97


def add_and_find(text):
    with Memory.open() as memory:
        memory.add(text)
        assert memory.search("a musical instrument")[0].text == text


def test_a_forked_child_works_without_chroma_and_the_parent_catches_up(memory):
    memory.add(FACTS)
    child = multiprocessing.get_context("fork").Process(target=add_and_find, args=["Bo plays the oboe."], daemon=True)
    child.start()
    child.join(120)
    assert (child.exitcode, memory.search("woodwind")[0].text) == (0, "Bo plays the oboe.")


def test_a_later_export_brings_its_corrections_and_a_common_fact_is_corrected_for_all(memory):
    (first,) = memory.add("Ana lives in Nantes.")
    earlier = memory.export()["items"]
    memory.add({"text": "Ana lives in Lyon.", "supersedes": first}, agent="sales")
    other = Memory.open("other")
    other.add(earlier)
    other.add(memory.export()["items"])
    assert texts(other.list(agent="support")) == ["Ana lives in Lyon."]


@pytest.mark.live
def test_the_multilingual_embedder_finds_english_facts_by_questions_in_other_languages():
    facts = {"我对什么过敏": "Lin is allergic to peanuts.", "¿Dónde vive mi hermana?": "Lin's sister lives in Oslo."}
    with Memory.open(embedder="local:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2") as memory:
        memory.add([*facts.values(), "Lin drives a red car.", "Lin works as a nurse."])

        assert {question: memory.search(question)[0].text for question in facts} == facts
