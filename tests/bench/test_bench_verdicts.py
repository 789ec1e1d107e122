"""The verdict benchmark: its situations, and its figures for evaluators whose scores are known."""

import json

import pytest

import cogloom
from cogloom import ScriptedModel, bench
from cogloom.core.verdict import ROUTES
from support.endpoint import error
from support.shell import ROOT, cli_json, write

RULES = ("weak_evidence", "premature", "no_progress", "plan_exhausted", "unanswered", "dead_end")
ROUND = bench.VerdictsConfig(situations=20)


def proposal(recommendation, delta=0.3):
    said = {"progress_assessment": "So.", "consistency_check": True, "contradictions": []}
    return said | {"confidence_delta": delta, "recommendation": recommendation}


def judged_by(propose):
    settings = {"propose": propose, "rules": dict.fromkeys(RULES, False)}
    return cogloom.Graph(
        start="e", nodes={"e": {"use": "evaluate", "with": settings, "routes": dict.fromkeys(ROUTES, "end")}}
    )


def test_an_oracle_scores_everything_and_one_that_is_always_wrong_nothing():
    truths = {json.dumps(each["input"]["bench_situation"]): each["ground_truth"] for each in ROUND._scenarios()}

    def right(state):
        return truths[json.dumps(state["bench_situation"])]

    oracle = bench.run(ROUND, judged_by(lambda state: {"recommendation": right(state)})).final
    wrong = bench.run(
        ROUND, judged_by(lambda s: {"recommendation": "REPLAN" if right(s) == "TERMINATE" else "TERMINATE"})
    ).final

    assert (oracle["macro_f1"], oracle["false_terminations"]) == (1, 0)
    assert [oracle["confusion"][each][each] for each in oracle["confusion"]] == [5, 7, 4, 4]
    assert (wrong["macro_f1"], wrong["false_termination_rate"], wrong["should_not_terminate"]) == (0, 1, 16)


def test_the_proposal_and_the_final_verdict_are_scored_apart():
    made = bench.run(ROUND, model=ScriptedModel(EvaluationResult=proposal("TERMINATE")))

    assert made.proposed["macro_f1"] == pytest.approx((2 * 4 / (20 + 4)) / 4)
    assert made.proposed["false_termination_rate"] == 1 > made.final["false_termination_rate"]
    assert made.final["confusion"]["ESCALATE"]["ESCALATE"] == 2  # The dead tools, which code can know of.
    stated = [(item["proposed_confidence"], item["right"] in ("CONTINUE", "TERMINATE")) for item in made.items]
    assert made.proposed["brier_score"] == pytest.approx(sum((p - is_so) ** 2 for p, is_so in stated) / 20)
    assert made.final["calibration_error"] < made.proposed["calibration_error"]


def test_the_prompt_gives_away_neither_the_kind_nor_the_right_verdict():
    model = ScriptedModel(EvaluationResult=proposal("CONTINUE"))

    made = bench.run(ROUND, model=model, concurrency=1)

    for item, request in zip(made.items, model.requests, strict=True):
        assert item["right"] not in request["messages"][-1]["content"]
        assert "_" not in request["messages"][-1]["content"]


def test_an_error_or_an_unreadable_reply_is_no_verdict(endpoint):
    endpoint.script(EvaluationResult=[error(400, "odd"), "no", "no", "no", proposal("CONTINUE")])

    made = bench.run(bench.VerdictsConfig(situations=3), concurrency=1)

    assert (made.errors, made.final["scored"], made.final["intervals"]["macro_f1"]) == (2, 1, None)


def musique(n):
    pages = [
        ("Velia", f"Velia {n} is by Ada Marlow."),
        ("Ada Marlow", "Ada Marlow was born in Kell."),
        ("Tea", "Tea is hot."),
    ]
    return {
        "id": f"m{n}",
        "question": f"Where was the author of Velia {n} born?",
        "answer": "Kell",
        "paragraphs": [{"idx": at, "title": title, "paragraph_text": text} for at, (title, text) in enumerate(pages)],
        "question_decomposition": [
            {"question": f"Velia {n} >> author", "answer": "Ada Marlow", "paragraph_support_idx": 0},
            {"question": "Where was #1 born?", "answer": "Kell", "paragraph_support_idx": 1},
        ],
    }


def hotpot(n):
    return {
        "_id": f"h{n}",
        "question": "Which is longer, the Ossa or the Tarn?",
        "answer": "Ossa",
        "supporting_facts": [["Ossa", 0], ["Tarn", 0], ["Tarn", 9]],
        "context": [
            ["Ossa", ["The Ossa is 212 km long."]],
            ["Tarn", ["The Tarn is 40 km long."]],
            ["Tea", ["Tea is hot."]],
        ],
    }


def test_the_command_measures_a_graphs_own_evaluator_on_files_of_questions(endpoint):
    endpoint.script(EvaluationResult=proposal("CONTINUE"))
    files = [
        write("m.jsonl", "\n".join(json.dumps(musique(n)) for n in range(3))),
        write("h.json", json.dumps([hotpot(0), hotpot(1)])),
    ]
    flags = [part for file in files for part in ("--questions", file)]

    made = cli_json(
        "bench",
        "verdicts",
        "--graph",
        ROOT / "graphs/research.yaml",
        *flags,
        "--skip",
        1,
        "--situations",
        20,
        "-o",
        "v.svg",
    )

    assert {item["question"] for item in made["items"]} == {"m1", "m2", "h1"}
    assert (made["subject"], made["final"]["scored"]) == ("research on openai:scripted", 20)
    assert any("=> Kell" in r["messages"][-1]["content"] for r in endpoint.requests)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([{"question": "Why?"}], "question 1 has neither MuSiQue's"),
        ([musique(1), {"question_decomposition": []}], "question 2 has no 'paragraphs'"),
        ([], "q.json has no question"),
    ],
)
def test_a_wrong_file_of_questions_is_refused_with_its_place(rows, words):
    with pytest.raises(cogloom.InputError, match=words):
        bench.run(bench.VerdictsConfig(questions=write("q.json", json.dumps(rows))))


def test_a_graph_with_no_evaluator_is_refused():
    with pytest.raises(cogloom.InputError, match="has no evaluator"):
        bench.run(ROUND, ROOT / "graphs/chat.yaml")
