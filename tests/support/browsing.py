"""The viewer's server, a small project for it to show, and a page that notes all that goes wrong in it."""

import http.client
import json
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import cogloom
from support import forked
from support.agents import is_on_an_action, plan, prompt_of, step_of, verdict
from support.endpoint import tool_calls
from support.shell import cli, write

MARKUP = '<img src=x onerror="document.title=1"></script><b>&amp;'


@contextmanager
def viewer(*names, page=None):
    with forked.Process(["view", *names]) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            if page:
                page.goto("about:blank")  # Or it would ask a server that has gone.
            process.terminate()
    assert process.returncode == 0


@contextmanager
def watched_page(browser, **settings):
    """Fails if the console had an error, or anything but the viewer's own server was asked for."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}, **settings) as context:
        page = context.new_page()
        page.set_default_timeout(20_000)
        page.faults = faults
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        ours = ("http://127.0.0.1:", "file:", "data:")
        page.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
        yield page
    assert not faults, faults


def ask(url, method, path, body=None, **headers):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=30)
    connection.request(method, path, body, {"Authorization": f"Bearer {address.query.partition('=')[2]}"} | headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def saved(*names):
    assert cli("view", *names, "-o", "page.html").returncode == 0
    return Path("page.html").absolute().as_uri()


def assert_readable(page):
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert not (found := page.evaluate(Path(__file__).with_name("unreadable.js").read_text())), (scheme, found)


def desk(endpoint):
    """An agent that looks an order up and then refunds it, which needs approval. Its first verdict is too hasty."""
    write(
        "tools.py",
        """
        from pathlib import Path

        def lookup(order: str) -> str:
            "Finds an order."
            return f"Order {order} cost 40 euros."

        def refund(order: str, euros: int) -> str:
            "Pays an order back."
            with Path("refunds.txt").open("a") as file:
                file.write(f"{order} {euros}\\n")
            return f"Refunded {euros} euros."
        """,
    )

    def act(request):
        last, step = request["messages"][-1], step_of(request)
        if last["role"] == "tool" or not step:
            return last["content"] if step else "It is refunded."
        call = ("refund", {"order": "A7", "euros": 40}) if step.startswith("Refund") else ("lookup", {"order": "A7"})
        return tool_calls(("1", call[0], json.dumps(call[1])))

    def judge(request):
        if is_on_an_action(request):
            return verdict("CONTINUE")
        return verdict("TERMINATE", 0.1 if "Still to do" in prompt_of(request) else 0.3)

    endpoint.script(
        Plan=lambda request: plan("Look up order A7", *[("Refund it", "1")] * ("Refund" in prompt_of(request))),
        EvaluationResult=judge,
        text=act,
    )
    return write(
        "desk.yaml",
        """
        tools:
          lookup: {use: "tools.py:lookup", read_only: true}
          refund: {use: "tools.py:refund", approval: required}
        start: plan
        nodes:
          plan:    {use: plan, next: execute}
          execute: {use: execute, next: evaluate}
          evaluate:
            use: evaluate
            routes: {continue: execute, replan: plan, escalate: ask, terminate: respond}
          ask:     {use: escalate, routes: {answered: plan, give_up: respond}}
          respond: {use: respond, next: end}
        """,
    )


PAYING = """
import time
from pathlib import Path

import cogloom

def pay(to: str, euros: int) -> str:
    "Pays."
    while Path("hold").exists():
        time.sleep(0.02)
    with Path("paid.txt").open("a") as file:
        file.write(f"{to} {euros}\\n")
    return "Paid."

@cogloom.node(reads=["item"], writes=["answer"])
async def paying(state, ctx):
    return {"answer": str(await ctx.call("pay", to=state["item"], euros=200))}

@cogloom.node(reads=["item"], writes=["answer"])
async def asking(state, ctx):
    return {"answer": await ctx.ask(f"How much for {state['item']}?") or "gave up"}
"""


def waiting_for_three(node):
    write("paying.py", PAYING)
    graph = {
        "tools": {"pay": {"use": "paying.py:pay", "approval": "required"}},
        "state": {"people": {"default": []}, "rows": {"default": []}},
        "output": "rows",
        "start": "all",
        "nodes": {"all": {"use": f"paying.py:{node}", "each": {"in": "people", "into": "rows"}, "next": "end"}},
    }
    return cogloom.load(write("pay.json", json.dumps(graph))).run({"people": ["Ana", "Bo", "Cy"]})


def card(page, name):
    return page.locator(".pending", has_text=name)
