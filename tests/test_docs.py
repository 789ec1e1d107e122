"""The docs' examples work, and their links lead somewhere."""

import contextlib
import itertools
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import cogloom
import cogloom.loop
from support.agents import allowing_actions, plan, prompt_of, step_of, verdict
from support.dialects import Said, responses
from support.endpoint import Raw, tool_calls
from support.serving import served
from support.shell import ROOT, cli, cli_json, write

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]
TEXTS = {page.stem: page.read_text("utf-8") for page in PAGES}
# Each walk-through is followed below. The rest of the manual holds examples that stand alone.
WALKS = {name: TEXTS[name] for name in ("tutorial", "langgraph", "support-agent", "research-agent", "testing-in-ci")}
WALKS["after-launch"] = TEXTS["after-launch"].partition("\n## Runs in production\n")[0]
REFERENCE = [text.removeprefix(WALKS.get(name, "")) for name, text in TEXTS.items() if name != "README"]


def blocks(language, texts=REFERENCE):
    return [block for text in texts for block in re.findall(f"```{language}\n(.*?)```", text, re.S)]


@pytest.mark.parametrize("text", blocks("yaml"), ids=lambda text: text[:20])
def test_a_graph_in_the_docs_passes_the_check(text):
    write("shop.py", "def look_up(order: str): ...\ndef refund(order: str): ...")
    assert cogloom.load(write("example.yaml", text)).name


@pytest.mark.parametrize("text", blocks("python"), ids=lambda text: text[:20])
def test_a_program_in_the_docs_passes_its_own_assertions(text):
    assert "assert " in text
    exec(text, {"__name__": "example"})


def tracker(request):
    """Passes a code on as it was typed, and says back what it is told."""
    if request.get("tools") and request["messages"][-1]["role"] == "user":
        code = re.search(r"(?i)(px|ql)\W?\d+", prompt_of(request))[0]
        return tool_calls(("1", "track", f'{{"parcel": "{code}"}}'))
    return request["messages"][-1]["content"]


def sorter(request):
    """Takes a late parcel for one to track, until it is shown examples."""
    said = prompt_of(request)
    is_a_claim = re.search("crushed|wet|missing|dented" + "|week|month" * (len(request["messages"]) > 2), said)
    return {"route": "claims" if is_a_claim else "tracking"}


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], input="", capture_output=True, encoding="utf-8")


def follow(name, serve=None):
    """Saves each file that the page shows, and runs each command. Returns what they printed.

    `serve` is given the arguments of a `cogloom serve` that is to run in the background.
    """
    printed = ""
    for language, text in re.findall(r"```(\w+)\n(.*?)```", WALKS[name], re.S):
        if language != "console":
            write(text.split()[1], text.partition("\n")[2] if language == "text" else text)
        for program, command, code in re.findall(r"^\$ (cogloom|python) (.*?)(?: +# exits with (\d))?$", text, re.M):
            if command.endswith(" ID"):
                command = command.replace("ID", re.findall(r"--approve (\w+)", printed)[-1])
            if command.endswith(" RUN"):
                command = command.replace("RUN", cli_json("runs", "list", "--failing")["runs"][0]["run_id"])
            if command.endswith(" &"):
                serve(*shlex.split(command)[1:-1])
                continue
            result = (cli if program == "cogloom" else python)(*shlex.split(command))
            assert result.returncode == int(code or 0), (command, result.stdout, result.stderr)
            printed += result.stdout
    return printed


def test_the_page_for_langgraph_users_can_be_followed(endpoint, monkeypatch):
    codes = itertools.chain(["px481"], itertools.repeat("PX-481"))  # Only the real run passes the code as it was typed.

    def reply(request):
        if "messages" in request:  # The model that is swapped in.
            last = request["messages"][-1]
            return last["content"] if last["role"] == "tool" else tool_calls(("a", "track", '{"parcel": "PX-481"}'))
        last = request["input"][-1]
        said = Said(last["output"], thinks=True) if "output" in last else Said(call=("track", {"parcel": next(codes)}))
        return Raw(responses(said, request).body | {"id": f"resp_{len(request['input'])}"})

    monkeypatch.setenv("OPENAI_API_KEY", "none")
    endpoint.served |= {"/v1/responses"}  # Which LangChain uses for that model.
    endpoint.script(text=reply)

    printed = follow("langgraph")

    assert re.search(r"no such parcel.*1 of 1 failures begin in model", printed, re.S)
    assert re.search(r"contains +1\.00.*looked +1\.00.*Without tools.*-1\.00.*Ghent\. Kind regards", printed, re.S)


def test_the_guide_to_life_after_launch_can_be_followed(endpoint, monkeypatch):
    short_replies = itertools.cycle(["It is in Ghent.", "It comes on Friday.", "It is in Ghent."])

    def reply(request):
        said = prompt_of(request)
        if "five words" in said:
            return next(short_replies)
        return said if said.startswith("Rewrite") else tracker(request)

    def judge(request):
        return {"reason": "Read.", "score": int("Friday" in json.loads(prompt_of(request))["output"])}

    endpoint.script(text=reply, Judgement=judge)
    monkeypatch.setenv("COGLOOM_EMBEDDER", "openai:words")
    with contextlib.ExitStack() as servers:

        def serve(*arguments):
            servers.close()
            monkeypatch.setenv("DESK_URL", str(servers.enter_context(served(*arguments)).base_url))

        printed = follow("after-launch", serve)

    steps = [
        "Worse: in version",
        "does not say when",
        "1 of 1 failures begin in write",
        r"complaint +0\.\d",
        r"complaint +1\.00",
        "better",
    ]
    assert re.search(".*".join(steps), printed, re.S), printed


def test_the_tutorial_can_be_followed(endpoint):
    endpoint.script(
        text=tracker,
        Route=sorter,
        EvaluationResult=lambda r: verdict("REPLAN") if "(problem" in prompt_of(r) else verdict("TERMINATE", 0.3),
    )
    printed = follow("tutorial")

    assert re.search(
        r"fell short: 7.*ql-120.*baseline.*\+0\.88 +\+0\.58 to \+1\.00.*better.*Without evaluate", printed, re.S
    )
    assert re.search(r"failures begin in sort.*examples:.*to 1\.00", printed, re.S)


def test_the_guide_to_a_support_agent_can_be_followed(endpoint):
    def clerk(request):
        last, order = request["messages"][-1], re.findall(r"A7|C4", str(request["messages"]))[0]
        if last["role"] == "tool":
            return f"I see: {last['content']}"
        return tool_calls(("1", "look_up" if "Where" in last["content"] else "refund", f'{{"order": "{order}"}}'))

    endpoint.script(
        text=clerk,
        EvaluationResult=allowing_actions(verdict("TERMINATE", 0.3)),
        UserTurn=lambda r: {"done": "I see" in str(r), "message": "Refund C4, please."},
    )

    assert re.search(
        r"delivered.*A7 is refunded.*refunded +1\.00.*2 of 2.*No case failed", follow("support-agent"), re.S
    )


def test_the_guide_to_a_research_agent_can_be_followed(endpoint):
    def reader(request):
        said = prompt_of(request)
        return (
            "Tomasz Brandt"
            if "Who" in (step_of(request) or "")
            else "Gdansk, Brandt"
            if "Gdansk" in said
            else "No idea."
        )

    endpoint.script(
        Plan=plan("Who designed the Halo?", ("In which office does #1 work?", "1")),
        EvaluationResult=lambda r: verdict("REPLAN" if "(problem" in prompt_of(r) else "CONTINUE", 0.2),
        text=reader,
    )

    assert re.search(r"Gdansk.*contains +1\.00.*Without evaluate.*-1\.00", follow("research-agent"), re.S)


def test_the_guide_to_testing_in_ci_can_be_followed(endpoint):
    endpoint.script(Route=lambda request: {"route": "billing" if "charged" in prompt_of(request) else "delivery"})

    printed = follow("testing-in-ci")

    assert "1 passed" in printed
    assert printed.count("Gate exact: passed") == 3
    assert len(endpoint.requests) == 4


def test_the_readme_shows_the_first_agent_as_it_is():
    (shown,) = blocks("yaml", [TEXTS["README"]])

    cli("init", "shop")

    assert Path("shop/graphs/agent.yaml").read_text("utf-8").endswith(shown)


def test_every_public_name_is_in_the_reference():
    for module, page in ((cogloom, "python"), (cogloom.loop, "own-loop")):
        spans = re.findall(r"`([^`\n]+)`", TEXTS[page])
        named = {re.match(r"@?(?:cogloom\.)?(\w*)", span)[1] for span in spans}
        assert [name for name in module.__all__ if not getattr(module, name) or name not in named] == []


def test_every_link_leads_to_a_file_and_heading():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (name or page.name)
            assert target.exists(), (page, name)
            if anchor:
                text = target.read_text("utf-8").lower().replace(",", "")
                assert f"# {anchor}\n".replace("-", " ") in text.replace("-", " "), (page, name, anchor)
