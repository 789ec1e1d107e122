"""Evals, blame and tune make no action twice or unasked, lose no result, and spread nobody's words."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

import cogloom
from cogloom import Graph, InputError, ScriptedModel, bench, blame, evaluate, tune
from support.agents import one_node, prompt_of
from support.routes import Clerk
from support.serving import effects
from support.shell import cli, cli_json, write

call = ScriptedModel.call
TOOLS = """
from pathlib import Path
from cogloom import Context

def refund(order: str, ctx: Context) -> str:
    "Pays an order back."
    with Path("effects.txt").open("a") as file:
        print(f"{order}@{ctx.tool_context.get('db')}", file=file)
    return f"paid {order}"

def unrelated():
    return {}
"""


def shop(suite="", **tool_keys):
    write("shop.py", TOOLS)
    tools = json.dumps({"refund": {"use": "shop.py:refund", **tool_keys}})
    write("shop.yaml", f"tools: {tools}\nstart: a\nnodes: {{a: {{use: respond, with: {{rounds: 3}}, next: end}}}}")
    return write("suite.yaml", f"graph: shop.yaml\ntool_context: {{db: test}}\nevaluators: [contains]\n{suite}")


def clerk(orders=None, then="Done."):
    """Refunds the orders that the message names, all at once, and then replies."""

    def reply(request):
        if request["messages"][-1]["role"] == "tool":
            return then(request) if callable(then) else then
        named = orders or re.findall(r"[A-Z]\d", prompt_of(request))
        calls = [each for order in named for each in call("refund", order=order).tool_calls]
        return call("refund").model_copy(update={"tool_calls": calls}) if calls else "Done."

    return ScriptedModel(text=reply)


def breaking(request):
    raise cogloom.ModelError("The server is down.")


ONE = "scenarios:\n  - {id: one, input: Refund A7, ground_truth: Done}\n"


class TestBlame:
    @pytest.mark.parametrize(
        "fixture", ["", "fixture: shop.py:unrelated\n"], ids=["no fixture", "one that no tool reads"]
    )
    @pytest.mark.parametrize("orders", [["A7"], ["B2"]], ids=["the same call", "a new call"])
    def test_makes_no_action_even_an_idempotent_one(self, fixture, orders):
        made = evaluate(shop(fixture + ONE, idempotent=True), model=clerk(then="No."))

        found = blame(made, with_model=clerk(orders), tries=3)

        assert effects() == ["A7@test"]
        assert (found.cases[0]["cause"] is not None) == (orders == ["A7"])
        assert any("live_tools" in warning for warning in found.warnings) == bool(fixture)

    @pytest.mark.parametrize("is_in_suite", [True, False])
    def test_runs_a_tool_that_the_user_names(self, is_in_suite):
        made = evaluate(shop(ONE + "live_tools: [refund]" * is_in_suite), model=clerk(then="No."))

        found = blame(made, with_model=clerk(["B2"]), tries=3, live_tools=[] if is_in_suite else ["refund"])

        assert found.nodes == {"a": 1}
        assert "B2@test" in effects()

    def test_runs_the_tools_of_an_app_that_the_suite_calls_harmless(self):
        calls = []
        tools = [tool(n, description="So.")(lambda order, n=n: calls.append(n) or f"{n} done") for n in ("pay", "ship")]
        graph = one_node(create_agent(Clerk(), tools))

        blame(evaluate(graph, [{"input": "Go", "ground_truth": "never"}], ["exact"], read_only=["ship"]), tries=2)

        assert calls.count("pay") == 1
        assert calls.count("ship") > 1


def many(**keys):
    rows = [{"input": f"Refund A{n}, card 4111-{n:04}", "ground_truth": "Good", **keys} for n in range(16)]
    return f"scenarios: {json.dumps(rows)}\n"


def copying(request):
    """Is right for half of the cases, and for all once it has examples or new instructions."""
    has_help = len(request["messages"]) > 2 or "4111" in request["messages"][0]["content"]
    return "Good" if has_help or re.search(r"-\d+[02468]$", prompt_of(request)) else "Bad"


class TestTune:
    def test_stops_before_an_action_and_says_what_to_do(self):
        with pytest.raises(InputError, match=r"refund.*`read_only`.*`fixture`.*`live_tools`"):
            tune(shop(many()), "tuned.yaml", model=clerk())

        assert effects() == []

    @pytest.mark.parametrize("source", ["the last eval", "the recording"])
    def test_answers_actions_from_the_record(self, source, monkeypatch):
        evaluate(shop(many()), model=clerk(), record=source == "the recording")
        if source == "the recording":
            monkeypatch.setenv("COGLOOM_HOME", "another")

        tune("suite.yaml", "tuned.yaml", model=clerk(), teacher=clerk(then="x"), budget=150)

        assert len(effects()) == 16

    @pytest.mark.parametrize(
        "keys", [{}, {"user": "ana"}, {"tool_results": []}], ids=["written", "a user's", "a run's"]
    )
    def test_draws_on_no_real_users_words(self, keys):
        teacher = ScriptedModel(text=lambda request: f"```\n{prompt_of(request)}\n```")

        made = tune(shop(many(**keys)), "tuned.yaml", model=ScriptedModel(text=copying), teacher=teacher)

        assert ("4111" in Path("tuned.yaml").read_text()) == (not keys)
        assert any("no example or instruction was drawn" in warning for warning in made.warnings) == bool(keys)


def test_a_benchmark_lets_a_users_graph_make_no_action():
    shop()
    config = bench.ContextConfig(lengths=[256], kinds=["basic"], positions=["start"], similarity=False)

    report = bench.run(config, "shop.yaml", model=clerk(["A7"]))

    assert effects() == []
    assert "live_tools" in str(report)


class TestAScenarioFromARun:
    @pytest.fixture
    def scenario(self):
        """In production, A7 was approved and B2 rejected."""
        shop("scenarios:\n  - {input: Hi, ground_truth: Done}\n", approval="required")
        graph = cogloom.load("shop.yaml")
        run = graph.run("Refund A7 and B2", user="ana", tool_context={"db": "production"}, model=clerk())
        ids = {pending.arguments["order"]: pending.id for pending in run.pending}
        graph.resume(run.run_id, reject=[ids["B2"]], approve=[ids["A7"]], model=clerk())
        assert cli("runs", "scenario", run.run_id, "-o", "suite.yaml").returncode == 0
        return cli_json("runs", "scenario", run.run_id)

    def test_carries_its_user_and_its_results_and_no_context(self, scenario):
        assert scenario["user"] == "ana"
        assert scenario["tool_results"] == [{"tool": "refund", "arguments": {"order": "A7"}, "result": "paid A7"}]
        assert "production" not in Path("suite.yaml").read_text()

    @pytest.mark.usefixtures("scenario")
    @pytest.mark.parametrize("orders", [["A7", "B2"], ["B2", "A7"]])
    def test_acts_on_nothing_and_gives_each_decision_to_its_own_call(self, orders):
        case = evaluate("suite.yaml", model=clerk(orders)).scenarios[1]

        assert case.status == "completed"
        assert [made["arguments"] for made in case.tool_calls] == [{"order": "A7"}]
        assert effects() == ["A7@production"]

    @pytest.mark.usefixtures("scenario")
    def test_approves_no_other_call(self):
        assert evaluate("suite.yaml", model=clerk(["C4"])).scenarios[1].status == "waiting"

    @pytest.mark.usefixtures("scenario")
    def test_is_unscored_at_an_action_that_it_has_no_result_for(self):
        write("shop.yaml", Path("shop.yaml").read_text().replace(', "approval": "required"', ""))

        case = evaluate("suite.yaml", model=clerk()).scenarios[1]

        assert 'refund({"order": "B2"}) is an action with no recorded result' in case.error
        assert effects() == ["A7@production"]

    @pytest.mark.usefixtures("scenario")
    def test_lets_a_named_tool_act_in_the_suites_context(self):
        evaluate("suite.yaml", model=clerk(), live_tools=["refund"])

        assert effects() == ["A7@production", "A7@test"]


class TestAResumedCase:
    def test_repeats_no_action_however_often_it_fails(self):
        first = evaluate(shop(ONE), model=clerk(then=breaking))
        evaluate("suite.yaml", model=ScriptedModel(text=breaking), resume=first.eval_id)

        made = evaluate("suite.yaml", model=clerk(), resume=first.eval_id)

        assert made.scores == {"contains": 1}
        assert effects() == ["A7@test"]

    def test_asks_before_it_calls_the_same_tool_in_another_way(self):
        evaluate(shop(ONE), model=clerk(then=breaking))

        made = evaluate("suite.yaml", model=clerk(["a7"]), resume="last")

        assert "A person has to decide" in made.scenarios[0].error
        assert effects() == ["A7@test"]

    def test_of_a_langgraph_app_that_was_cut_short_repeats_no_action(self):
        calls = []

        @tool
        def pay(order: str) -> str:
            """Pays."""
            calls.append(order)
            return "pay done"

        @tool
        async def ship(order: str) -> str:
            """Ships."""
            shipping.append(order)
            await asyncio.sleep(60 if len(shipping) == 1 else 0)
            return "ship done"

        async def cut_short():
            task = asyncio.create_task(cogloom.aevaluate(app, scenarios, ["exact"], read_only=["ship"]))
            while not shipping:
                await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.wait([task])

        app, scenarios, shipping = create_agent(Clerk(), [pay, ship]), [{"input": "Go", "ground_truth": "Done."}], []
        asyncio.run(cut_short())
        assert calls == ["A7"]

        assert evaluate(app, scenarios, ["exact"], read_only=["ship"], resume="last").scores == {"exact": 1}
        assert calls == ["A7"]


TWO = """
start: draft
nodes:
  draft: {use: prompt, with: {prompt: "{{ input }}"}, next: muse}
  muse: {use: prompt, with: {prompt: Muse, into: result}, next: end}
"""


class TestAResumedEval:
    @pytest.fixture
    def first(self, endpoint):
        """It has two models, an ablation and a baseline, against which it fails."""
        write("two.yaml", TWO)
        rows = json.dumps([{"id": f"q{n}", "input": f"Question {n}", "ground_truth": "right"} for n in range(6)])
        write(
            "suite.yaml", f"graph: two.yaml\nscenarios: {rows}\nevaluators: [exact]\ngate: {{exact: {{max_drop: 0}}}}"
        )
        endpoint.script(text=lambda request: "wrong" if request["model"] == "poor" else "right")
        evaluate("suite.yaml")
        made = evaluate("suite.yaml", model=["openai:poor", "openai:good"], without="muse", baseline="last")
        assert not made.passed
        endpoint.requests.clear()
        return made

    @staticmethod
    def page_of(eval_id):
        cli_json("view", eval_id, "-o", "page.html")
        return re.sub(r"\b[0-9a-f]{32}\b", "a nonce", Path("page.html").read_text("utf-8"))

    @pytest.mark.parametrize("more", [{}, {"baseline": "last"}, {"labels": {"q0": "fail"}}], ids=str)
    def test_keeps_its_models_baseline_and_ablations_and_runs_nothing(self, first, endpoint, more):
        for _ in range(2):
            again = evaluate("suite.yaml", resume="last", **more)

            assert not again.passed
            assert again.baseline == first.baseline
            assert again.ablations == first.ablations
            assert again.variants == first.variants
        assert endpoint.requests == []

    def test_is_never_changed_once_it_has_ended(self, first):
        before = self.page_of(first.eval_id)

        again = evaluate("suite.yaml", resume=first.eval_id, model="openai:good")

        assert again.passed
        assert self.page_of(first.eval_id) == before

    def test_is_not_its_own_baseline(self, first):
        with pytest.raises(InputError, match="compared with itself"):
            evaluate("suite.yaml", resume="last", baseline=first.eval_id)

    def test_checks_labels_without_running_a_case_that_failed_or_has_changed(self):
        evaluate(shop(ONE + "  - {id: two, input: Hi, ground_truth: Done}\n"), model=clerk(then=breaking))
        write("shop.yaml", Path("shop.yaml").read_text().replace("rounds: 3", "rounds: 4"))

        made = evaluate("suite.yaml", resume="last", labels={"two": "pass"})

        assert made.statuses == {"completed": 1, "failed": 1}
        assert made.agreement["contains"]["share"] == 1

    def test_goes_on_replaying(self, endpoint):
        evaluate(shop(ONE), model=clerk(), record=True)
        write("shop.yaml", Path("shop.yaml").read_text().replace("rounds: 3", "rounds: 3, instructions: Be kind."))
        evaluate("suite.yaml", replay="all")

        assert "recording has no such prompt" in evaluate("suite.yaml", resume="last").scenarios[0].error
        assert endpoint.requests == []


def test_a_recordings_models_are_recorded_again_while_its_tools_are_replayed():
    evaluate(shop(ONE), model=clerk(then="No."), record=True)

    evaluate("suite.yaml", model=clerk(), record=True, replay="tools")

    assert evaluate("suite.yaml", replay="all").scores == {"contains": 1}
    assert effects() == ["A7@test"]


def test_read_only_goes_on_a_graphs_own_tool_and_not_on_its_suite_or_node():
    with pytest.raises(InputError, match="Give it `read_only: true` there"):
        evaluate(shop(ONE + "read_only: [refund]"))
    with pytest.raises(InputError, match="Put it on the tool"):
        Graph(start="a", nodes={"a": {"use": "respond", "read_only": ["refund"], "next": "end"}})
