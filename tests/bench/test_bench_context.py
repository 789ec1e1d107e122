"""The context benchmark, held to controls whose scores are known."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.graph import MessagesState, StateGraph

import cogloom
from cogloom import bench
from cogloom.bench.benchmark import read_bench_file
from cogloom.bench.context.haystack import Haystack
from cogloom.bench.context.tasks import BANDS, Task
from cogloom.compaction.sizes import tokens_in
from support.endpoint import completion, error
from support.shell import cli, cli_json, write

RELATIONS = [relation for group in read_bench_file("chains.yaml").values() for relation in group]
NEEDLES = read_bench_file("context/needles.yaml")


def small(**changes):
    return bench.ContextConfig(**{"lengths": [2048], "tasks_per_position": 1, "similarity": False} | changes)


def fitting(template, text):
    return re.search(re.sub(r"\\{\d?\\}", r"(\\w+)", re.escape(template)), text)


def oracle(context, question):
    """It is not told the answers. It knows the grammar, and reads."""
    for says, asks in NEEDLES["semantic"]:
        if asks == question:
            return (fitting(says, context) or "??")[1]
    for says, asks in NEEDLES["basic"]:
        if named := fitting(asks, question):
            return (fitting(says.replace("{0}", named[1]), context) or "??")[1]
    for key in ("describes", "describes", "asks"):
        for relation in RELATIONS:
            if (named := fitting(relation[key], question)) and named[1][0].isupper():
                found = (fitting(relation["says"].replace("{0}", named[1]), context) or "??")[1]
                question = question.replace(named[0], found)
                break
    return question


def test_an_oracle_scores_everything_and_a_blind_subject_nothing():
    seeing, blind = bench.run(small(), oracle), bench.run(small(), lambda context, question: question)

    assert (seeing.overall_accuracy, seeing.total_tasks, seeing.lost_in_middle_score) == (1, 25, 0)
    assert seeing.multi_hop_success_rates == {"1": 1, "2": 1, "3": 1}
    assert (blind.overall_accuracy, blind.failed_tasks, blind.lost_in_middle_score) == (0, 25, None)


def test_a_subject_that_cannot_see_the_middle_is_lost_in_it():
    def edges(context, question):
        return oracle(context[: len(context) * 37 // 100] + context[len(context) * 63 // 100 :], question)

    made = bench.run(small(), edges)

    accuracies = {name: each["accuracy"] for name, each in made.position_accuracies.items()}
    assert accuracies == {"start": 1, "early": 1, "middle": 0, "late": 1, "end": 1}
    assert made.lost_in_middle_score == 1
    assert 0.5 < made.intervals["lost_in_middle_score"][0] < 1


def test_degradation_is_the_accuracy_lost_for_each_doubling():
    made = bench.run(small(lengths="1k,4k", kinds="basic"), lambda c, q: oracle(c, q) if len(c) < 5000 else "?")

    assert made.context_degradation_rate == 0.5
    assert made.length_accuracies["4096"]["total_tasks"] == 5


@pytest.mark.parametrize(
    ("said", "accuracy"),
    [
        (lambda right, context: f"I think that it is {int(right):,}.", 1),
        (lambda right, context: str(int(right) + 1), 0),
        (lambda right, context: f"{right}7", 0),
        (lambda right, context: f"It is not {right}.", 0),
        (lambda right, context: " and ".join(re.findall(r"\d{5}", context)), 0),
    ],
    ids=["other words", "off by one", "longer", "denied", "every candidate"],
)
def test_near_misses_fail_and_other_words_pass(said, accuracy):
    assert bench.run(small(kinds="basic"), lambda c, q: said(oracle(c, q), c)).overall_accuracy == accuracy


def test_a_semantic_question_shares_no_word_with_its_needle():
    for says, asks in NEEDLES["semantic"]:
        assert not set(re.findall(r"[a-z]+", says.lower())) & set(re.findall(r"[a-z]+", asks.lower())), says


def test_a_seed_gives_the_same_thousands_of_distinct_tasks():
    def tasks(seed):
        return [json.dumps(each["input"]) for each in small(seed=seed, tasks_per_position=80)._scenarios()]

    assert len({tuple(json.loads(each)["bench_task"]["planted"]) for each in tasks(1)}) == 2000
    assert tasks(1) == tasks(1) != tasks(2)


@settings(max_examples=25)
@given(st.integers(), st.sampled_from(list(BANDS)), st.integers(2000, 6000))
def test_the_needle_is_in_its_band_and_the_text_is_of_its_length(seed, position, length):
    (scenario,) = small(seed=seed, lengths=length, positions=position, kinds="basic")._scenarios()
    context = Task(**scenario["input"]["bench_task"]).context(Haystack(None))

    low, high = BANDS[position]
    assert low - 0.04 < context.index(scenario["ground_truth"]) / len(context) < high + 0.04
    assert 0.93 * length < tokens_in(context) < 1.03 * length


def test_filler_does_not_repeat_in_128k_tokens():
    seen = []
    made = bench.run(
        small(lengths="128k", positions="middle", kinds="basic"), lambda c, q: seen.append(c) or oracle(c, q)
    )

    sentences = seen[0].split(". ")
    assert (made.overall_accuracy, len(set(sentences))) == (1, len(sentences))
    assert tokens_in(seen[0]) > 120_000


def test_a_book_loses_its_licence_and_one_too_short_skips_the_longer_tasks():
    pages = "\r\n".join(f"Page {n} tells of the sea\r\nand of the boats on it." for n in range(150))
    book = f"Licence words.\n*** START OF THE PROJECT GUTENBERG EBOOK X ***\n{pages}\n*** END OF IT ***\nLicence."
    Path("book.txt").write_bytes(book.encode("utf-16"))
    seen = []

    made = bench.run(
        small(lengths="1k,8k", kinds="basic", haystack="book.txt"), lambda c, q: seen.append(c) or oracle(c, q)
    )

    assert (made.passed_tasks, made.skipped_tasks, made.length_accuracies["8192"]["accuracy"]) == (5, 5, None)
    assert "the sea and of" in seen[0]
    assert "Licence" not in "".join(seen)
    assert "tokens that do not repeat" in str(made)


def test_errors_overflows_and_truncation_are_not_wrong_answers(endpoint):
    def answer(request):
        return completion(oracle(*request["messages"][-1]["content"].split("\n\nQuestion: ")), usage=(2000, 3))

    endpoint.script(
        text=[answer, error(400, "odd"), completion("?", usage=(300, 1)), error(400, "context length exceeded")]
    )

    made = bench.run(small(kinds="basic"), concurrency=1)

    assert (made.overall_accuracy, made.total_tasks) == (1, 1)
    assert (made.error_tasks, made.truncated_tasks, made.skipped_tasks) == (1, 1, 2)
    assert made.position_accuracies["middle"]["accuracy"] is made.lost_in_middle_score is None


def test_a_length_beyond_a_known_window_costs_no_call(endpoint):
    endpoint.script(text="?")
    model = {"model": "openai:scripted", "context_window": 2048}

    made = bench.run(small(lengths="1k,2k", kinds="basic"), model=model)

    assert (made.skipped_tasks, len(endpoint.requests)) == (5, 5)
    with pytest.raises(cogloom.InputError, match="do not fit the model's window of 2,048"):
        bench.run(small(), model=model)


def test_a_users_graph_and_a_plain_langgraph_graph_are_subjects():
    @cogloom.node(reads=["input"], writes=["answer"])
    def read(state):
        return {"answer": oracle(*state["input"].split("\n\nQuestion: "))}

    plain = StateGraph(MessagesState)
    plain.add_node("read", lambda s: {"messages": [("ai", read({"input": s["messages"][0].content})["answer"])]})
    plain.set_entry_point("read")

    for graph in (cogloom.Graph(start="read", nodes={"read": {"use": read, "next": "end"}}), plain.compile()):
        assert bench.run(small(kinds="semantic"), graph).overall_accuracy == 1


def test_a_quick_test_takes_an_async_function_and_tells_its_progress():
    async def subject(context, question):
        return oracle(context, question)

    told = []
    made = bench.quick_test(subject, progress=lambda case, done, total: told.append((done, total)))

    assert (made.overall_accuracy, told[-1], len(told)) == (1, (12, 12), 12)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"lengths": "10"}, "greater than or equal to 256"),
        ({"positions": "centre"}, "'start', 'early'"),
        ({"hops": 4}, "less than or equal to 3"),
        ({"kinds": []}, "at least one"),
        ({"lenghts": "1k"}, 'Did you mean "lengths"'),
        ({"tasks_per_position": 10**6}, "Ask for fewer"),
    ],
)
def test_impossible_settings_are_refused(wrong, words):
    with pytest.raises(cogloom.InputError, match=words):
        small(**wrong)


def test_the_command_writes_each_report_resumes_replays_and_draws(endpoint):
    endpoint.script(text=completion("<b>no</b> | idea", usage=None))
    command = ["bench", "context", "--lengths", "1K", "--kinds", "Basic", "--tasks-per-position", 1]
    kept = ["--recording", "calls.json"]

    made = cli_json(*command, "--record", *kept, *(f"-or.{kind}" for kind in ("json", "md", "png", "svg")))
    again = cli_json(*command, "--replay", "all", *kept, COGLOOM_MODEL="openai:absent")
    resumed = cli(*command, "--record", *kept, "--resume", made["eval_id"])

    assert len(endpoint.requests) == made["failed_tasks"] == again["failed_tasks"] == 5
    assert 0 <= made["avg_semantic_similarity"] < 0.5 < made["avg_latency_ms"]
    assert "Right answers, by position and length" in resumed.stdout
    assert cli_json("bench", "report", "r.json") == made
    assert "| middle | 0 of 1 |" in Path("r.md").read_text("utf-8")
    assert Path("r.png").read_bytes().startswith(b"\x89PNG")
    assert cli(*command, "--draw", "g.mmd").returncode == 0
    assert "haystack<br/><small>probe" in Path("g.mmd").read_text("utf-8")


def test_a_result_is_set_beside_a_saved_one_a_baselines_file_and_the_leaderboard():
    bench.run(small(), lambda context, question: "?").save("blind.json")
    write("ours.yaml", "source: Our run of May.\nmodels:\n  old: {Overall: 80%, NIAH 2k: 0.5}\n")

    made = bench.run(small(), oracle, compare=["blind.json", "ours.yaml", "leaderboard"])

    assert made.comparisons[0]["paired"] == {"change": 1, "interval": (1, 1), "pairs": 25, "is_noise": False}
    assert made.comparison_to_leaderboard["old"] == {"overall_accuracy": 0.2, "niah_2k": 0.5}
    assert made.comparison_to_leaderboard["GPT-4o"]["niah_32k"] is None
    assert "states no source or method" in str(made)
    assert bench.run(small(kinds="basic"), oracle).comparison_to_leaderboard == {}


def test_a_wrong_baseline_is_refused_before_any_task():
    write("ours.yaml", "models:\n  old: {overal_accuracy: 0.8}\n")

    with pytest.raises(cogloom.InputError, match=r'ours.yaml:2.*Did you mean "overall_accuracy"'):
        bench.run(small(), lambda context, question: pytest.fail("It ran."), compare="ours.yaml")
