"""The drift benchmark: its conversation, its log, and where it says that facts were lost."""

import json
from collections import Counter
from pathlib import Path

import pytest

import cogloom
from cogloom import ScriptedModel, bench
from cogloom.bench.drift.facts import VALUES, Fact
from cogloom.bench.drift.script import system_prompt, write_script
from support.endpoint import completion, error
from support.shell import ROOT, cli, cli_json, write

FACTS = {line.fact.question: line.fact for line in write_script(1337, 8, 3, 4, False) if line.fact}


def small(**changes):
    return bench.DriftConfig(**{"turns": 8, "compact_every": 4, "plant_facts": 3, "budget": 300} | changes)


def lines_in(path, event=None):
    lines = [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]
    return [line for line in lines if event in (None, line["event"])]


def answering(answer):
    """A reply for each probe, from its fact and its prompt."""

    def reply(request):
        fact = next((f for asked, f in FACTS.items() if request["messages"][-1]["content"].endswith(asked)), None)
        return answer(fact, json.dumps(request["messages"])) if fact else "Fine."

    return reply


READER = answering(lambda fact, prompt: fact.forms[0] if fact.forms[0] in prompt else "No idea.")


def test_an_oracle_scores_everything_and_a_blind_subject_nothing():
    (seeing,) = bench.run(small(strategy="none"), model=ScriptedModel(text=READER)).runs
    (blind,) = bench.run(small(strategy="none"), model=ScriptedModel(text="No idea.")).runs

    assert (seeing["overall_accuracy"], seeing["drift_per_compaction"], seeing["answers"]["total"]) == (1, None, 6)
    assert (blind["overall_accuracy"], blind["in_prompt"]["accuracy"], blind["losses"]) == (0, 1, {"not_used": 6})


@pytest.mark.parametrize(
    ("kind", "forms", "right", "wrong"),
    [
        ("isbn", ["978-2-4711-8745-9"], ["9782471187459."], ["978-2-4711-8745-8", "978-2-4711-8745", "19782471187459"]),
        ("code", ["GH-9652"], ["It is gh 9652", "**GH9652**"], ["GH-9652B", "GH-9562", "GH-9652 or GH-1111"]),
        ("birthday", ["June 1", "1 June"], ["the 1st of June"], ["June 11", "June 10th", "not June 1"]),
        (
            "address",
            ["7 Kelorloch Street"],
            ["7 kelorloch street, I believe"],
            ["9 Kelorloch Street", "17 Kelorloch Street"],
        ),
    ],
)
def test_near_misses_fail_and_other_spellings_pass(kind, forms, right, wrong):
    fact = Fact(id="f", kind=kind, turn=1, question="?", forms=forms)

    assert [text for text in right + wrong if fact.is_given_by(text, [])] == right


def test_kinds_rotate_evenly_and_the_realistic_prompt_is_about_5_kb():
    for seed in range(5):
        facts = [line.fact for line in write_script(seed, 50, 24, 40, False) if line.fact]
        assert Counter(fact.kind for fact in facts) == dict.fromkeys(VALUES, 2)
        assert len({fact.kind for fact in facts[:4]}) == 4
    assert 4500 < len(system_prompt(True)) < 6500


def test_probes_never_enter_the_history_and_the_log_grows_as_it_goes():
    sizes = []
    model = ScriptedModel(text=lambda request: sizes.append(len(lines_in("d.jsonl"))) or READER(request))

    bench.run(small(strategy="none", log="d.jsonl"), model=model)

    assert sizes == sorted(set(sizes))
    for request in model.requests:
        assert not FACTS.keys() & {message["content"] for message in request["messages"][:-1]}


def test_a_dry_run_is_labelled_its_strategies_differ_and_its_logs_give_its_figures():
    flags = ["--turns", 30, "--plant-facts", 12, "--budget", 600, "--with-tool-calls", "--realistic-system-prompt"]

    made = cli_json("bench", "drift", "--dry-run", "--strategy", "all", *flags, "--output", "logs/d.jsonl")

    runs = {run["strategy"]: run for run in made["runs"]}
    assert "DRY RUN" in made["warnings"][0]
    assert len({run["overall_accuracy"] for run in runs.values()}) >= 4
    assert runs["none"]["per_kind_accuracy"]["tool_call"]["accuracy"] == runs["none"]["overall_accuracy"] == 1
    assert {run["total_compactions"] for run in runs.values()} == {0, 2}
    assert set(runs["prompt-stripping"]["losses"]) == {"compacted_away"}
    assert max(run["most_tokens_after"] or 0 for run in runs.values()) <= 600 + len(system_prompt(True)) / 3.5
    assert cli_json("bench", "report", *(f"logs/d-{name}.jsonl" for name in runs))["runs"] == made["runs"]
    summary = lines_in("logs/d-checked.jsonl")[-1]
    assert summary["totalProbes"] == len(lines_in("logs/d-checked.jsonl", "probe"))
    assert summary["seed"] == 1337
    assert summary["compactEvery"] == 10
    assert summary["dryRun"] is True


def test_a_probe_before_the_compaction_shows_that_it_was_the_cause():
    write("mine.py", "def Forgetful(messages):\n    return 'They talked.'\n")

    (run,) = bench.run(small(strategy="mine.py:Forgetful"), model=ScriptedModel(text=READER)).runs

    assert (run["pre_compact_accuracy"], run["post_compact_accuracy"]) == (1, 2 / 3)
    assert run["drift_per_compaction"] == pytest.approx(1 / 3)
    assert run["first_losses"] == {"fact_1": {"turn": 4, "phase": "post-compact", "lost": "compacted_away"}}
    assert run["fact_survival"] == {"fact_1": 0, "fact_2": 1, "fact_3": 1}


def test_a_graph_with_memory_tells_what_was_stored_and_not_recalled():
    def agent(**recall):
        nodes = {
            "recall": {"use": "recall", "with": recall, "next": "respond"},
            "respond": {"use": "prompt", "with": {"prompt": "{{ recalled }}\n{{ input }}"}, "next": "end"},
        }
        return cogloom.Graph(start="recall", nodes=nodes)

    (run,) = bench.run(small(strategy="none"), agent(threshold=1), model=ScriptedModel(text=READER)).runs

    assert run["losses"] == {"not_recalled": 6}


def test_a_fact_that_has_left_memory_too_counts_as_never_stored():
    @cogloom.node(writes=["answer"])
    def leaky(state, ctx):
        for item in ctx.memory.list():
            ctx.memory.delete(item.id)
        return {"answer": ctx.model(state["input"])}

    nodes = {"recall": {"use": "recall", "next": "leaky"}, "leaky": {"use": leaky, "next": "end"}}

    made = bench.run(
        small(strategy="none"), cogloom.Graph(start="recall", nodes=nodes), model=ScriptedModel(text=READER)
    )

    assert made.runs[0]["losses"] == {"never_stored": 6}


def test_a_users_own_compact_node_takes_the_strategy_that_is_measured():
    nodes = {
        "compact": {"use": "compact", "with": {"every_visits": 1}, "next": "respond"},
        "respond": {"use": "respond", "next": "end"},
    }

    made = bench.run(small(strategy="none", budget=200, dry_run=True), cogloom.Graph(start="compact", nodes=nodes))

    assert made.runs[0]["overall_accuracy"] == 1


def test_an_error_or_a_cut_off_answer_is_unscored_and_a_failed_summary_loses_nothing(endpoint):
    def reply(fact, prompt):
        return {"fact_1": error(400, "odd"), "fact_2": completion("Let me", finish="length")}.get(
            fact.id, fact.forms[0]
        )

    endpoint.script(text=answering(reply), ConversationState="not JSON")

    made = bench.run(small(strategy="structured-state", budget=200, log="d.jsonl"))

    (run,) = made.runs
    assert (run["overall_accuracy"], run["answers"]["total"], sum(run["errors"].values())) == (1, 2, 6)
    assert run["is_complete"]
    assert run["failed_compactions"] == 1
    assert lines_in("d.jsonl", "compact")[0]["unavailable"] is True
    assert any("Raise --probe-max-tokens" in warning for warning in made.warnings)


def test_the_flags_reach_their_calls_and_the_judge_is_another_model(endpoint):
    endpoint.script(text=answering(lambda fact, prompt: "In other words."), Judgement={"reason": "Alike.", "score": 1})
    flags = ["--turns", 8, "--compact-every", 4, "--plant-facts", 3, "--strategy", "naive-summary"]
    models = ["--base-url", endpoint.url, "--model", "agent", "--judge-model", "judge"]

    made = cli_json(
        "bench",
        "drift",
        *flags,
        *models,
        "--probe-max-tokens",
        77,
        "--judge-reasoning-effort",
        "high",
        OPENAI_BASE_URL="",
    )

    calls = {(r["model"], r["reasoning_effort"], r["max_tokens"] == 77) for r in endpoint.requests}
    assert calls == {
        ("agent", "medium", False),
        ("agent", "medium", True),
        ("agent", "low", False),
        ("judge", "high", False),
    }
    in_words = {
        fact.id: fact.kind in ("person_name", "address", "book_title", "project_codename", "date_iso", "birthday")
        for fact in FACTS.values()
    }
    assert made["runs"][0]["fact_survival"] == in_words


def test_a_server_that_knows_no_reasoning_effort_is_asked_without(endpoint):
    refusal = error(400, "Unsupported parameter: 'reasoning_effort' is not supported with this model.")
    endpoint.script(text=lambda request: refusal if "reasoning_effort" in request else READER(request))

    assert bench.run(small(strategy="none")).runs[0]["overall_accuracy"] == 1


def test_a_conversation_that_fails_keeps_its_part_and_is_run_again_on_resume(endpoint):
    endpoint.script(text=[*[READER] * 8, error(400, "gone")])
    first = bench.run(small(strategy="none", log="d.jsonl"))
    assert not bench.read("d.jsonl").runs[0]["is_complete"]
    assert "gone" in first.warnings[0]

    endpoint.script(text=READER)
    bench.run(small(strategy="none"), resume=first.eval_id)
    calls = len(endpoint.requests)
    bench.run(small(strategy="none", log="again.jsonl"), resume=first.eval_id)

    assert len(endpoint.requests) == calls
    assert bench.read("again.jsonl").runs[0]["answers"]["correct"] == 6


def test_a_recording_replays_with_no_model():
    first = bench.run(small(), model=ScriptedModel(text=READER), record=True, recording="calls.json")

    assert bench.run(small(), replay="all", recording="calls.json").runs == first.runs


def probe(turn, correct, phase):
    return {
        "event": "probe",
        "atTurn": turn,
        "factId": "fact_1",
        "plantedTurn": 1,
        "expected": "7",
        "actual": "",
        "correct": correct,
        "judgeReasoning": "",
        "phase": phase,
    }


def elizas_log(total_correct=1):
    compact = {
        "event": "compact",
        "strategy": "naive-summary",
        "originalTokens": 900,
        "compactedTokens": 100,
        "latencyMs": 3,
    }
    summary = {"event": "summary", "strategy": "naive-summary", "totalProbes": 3, "totalCorrect": total_correct}
    lines = [{"event": "new"}, compact | {"atTurn": 10}, probe(10, True, "post-compact"), compact | {"atTurn": 20}]
    return "\r\n".join(map(json.dumps, [*lines, probe(20, False, "post-compact"), probe(30, False, "final"), summary]))


def test_their_logs_aggregate_even_if_cut_short_but_not_if_their_totals_are_wrong():
    (run,) = bench.read(write("a.jsonl", elizas_log())).runs
    (cut,) = bench.read(write("b.jsonl", elizas_log()[:-20])).runs

    assert (run["overall_accuracy"], run["drift_per_compaction"], run["total_tokens_saved"]) == (1 / 3, 0.25, 1600)
    assert run["in_prompt"]["accuracy"] is None
    assert cut["is_complete"] is False
    assert cut["overall_accuracy"] == 1 / 3
    with pytest.raises(cogloom.InputError, match=r"c.jsonl:7: the summary has 3 of 3"):
        bench.read(write("c.jsonl", elizas_log(3)))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--turns", 3, "--plant-facts", 4], "4 facts do not fit in 3 turns"),
        (["--strategy", "naive-sumary"], 'Did you mean "naive-summary"'),
        (["-o", "report.txt"], "does not say which report"),
        (["--compact-every", 0], "greater than or equal to 1"),
    ],
)
def test_impossible_settings_are_refused(flags, words):
    result = cli("bench", "drift", "--dry-run", *flags)

    assert result.returncode == 2, result.stderr
    assert words in result.stderr, result.stderr


@pytest.mark.parametrize("graph", ["graphs/research.yaml", "graphs/front_desk.yaml", "stores/characters/support.yaml"])
def test_a_dry_run_walks_the_example_graphs(graph, monkeypatch):
    monkeypatch.setenv("DOCS", str(ROOT / "stores/handbook"))

    (run,) = bench.run(small(turns=3, compact_every=2, plant_facts=1, budget=600, dry_run=True), ROOT / graph).runs

    assert run["is_complete"] is True
    assert run["answers"]["total"] == 2


def test_a_prompt_that_the_server_truncated_is_unscored(endpoint):
    endpoint.script(text=completion("No idea.", usage=(300, 3)))

    made = bench.run(small(strategy="none", realistic_system_prompt=True))

    assert made.runs[0]["overall_accuracy"] is None
    assert "truncated" in made.warnings[0]


def test_one_strategy_is_set_beside_several_and_resuming_with_other_settings_is_refused():
    both = bench.run(small(strategy="none,checked", dry_run=True))
    both.save("both.json")

    (beside,) = bench.run(small(dry_run=True), compare="both.json").comparisons

    assert (beside["figures"]["checked overall_accuracy"]["difference"], beside["paired"]["pairs"]) == (0, 3)
    with pytest.raises(cogloom.InputError, match="had turns 8, and this has 9"):
        bench.run(small(strategy="none,checked", dry_run=True, turns=9), resume=both.eval_id)
