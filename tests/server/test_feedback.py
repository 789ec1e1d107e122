"""Tags, feedback and the list of runs, over real HTTP."""

import openai
import pytest
from sqlalchemy import update

import cogloom
from cogloom.stores.connect import open_database
from cogloom.stores.scores import Score, Scores
from cogloom.stores.tables import runs
from support.serving import served, started
from support.shell import cli_json, write

DESK = """
start: reply
nodes:
  reply: {use: set, with: {values: {answer: "It is {{ 1 / (input | int) }}."}}, next: end}
"""


def key_of(*user):
    return {"Authorization": f"Bearer {cli_json('keys', 'add', *user)['key']}"}


def start(api, run_id, input="1", headers=None, **body):
    return api.post("/v1/runs?wait=60", json={"run_id": run_id, "input": input, **body}, headers=headers)


def ids_in(response):
    return [run["run_id"] for run in response.json()["runs"]]


def test_a_users_key_rates_only_their_own_runs_and_sees_only_their_own_words():
    operator = key_of()
    ana = key_of("--user", "ana")
    bo = key_of("--user", "bo")
    with served(write("desk.yaml", DESK)) as api:
        start(api, "r", headers=ana, tags={"plan": "pro"})
        Scores(open_database()).save(Score("r", "judge", 0, False, "The tool said: card 4242."))

        assert api.post("/v1/runs/r/feedback", json={"score": 0}, headers=bo).status_code == 404
        assert api.get("/v1/runs/r", headers=ana).json()["scores"] == {}
        assert ids_in(api.get("/v1/runs?failing=true", headers=ana)) == []
        assert ids_in(api.get("/v1/runs?failing=true", headers=operator)) == ["r"]

        rated = api.post("/v1/runs/r/feedback", json={"score": 0, "comment": "Rude."}, headers=ana).json()
        assert rated["tags"] == {"plan": "pro"}
        assert list(rated["scores"]) == ["feedback"]
        assert rated["scores"]["feedback"]["comment"] == "Rude."
        assert ids_in(api.get("/v1/runs?failing=true", headers=ana)) == ["r"]

        seen = api.post("/v1/runs/r/feedback", json={"score": 1, "comment": "Card 4242."}, headers=operator).json()
        assert seen["scores"]["judge"]["reason"] == "The tool said: card 4242."
        for path in ("/v1/runs", "/v1/runs/r", "/v1/runs/r/events"):
            shown = api.get(path, headers=ana).text
            assert '"feedback"' in shown
            assert "ard 4242" not in shown


def test_a_users_key_neither_sees_nor_rates_an_operators_experiments_on_their_run():
    ana = key_of("--user", "ana")
    write("suite.yaml", "graph: desk.yaml\nevaluators: [completed]\nscenarios: [{input: '1', user: ana}]")
    with served(write("desk.yaml", DESK)) as api:
        start(api, "r", headers=ana)
        fork = cli_json("fork", "r", "--at", 1)["run_id"]
        (case,) = cli_json("eval", "suite.yaml")["scenarios"]

        assert ids_in(api.get("/v1/runs", headers=ana)) == ["r"]
        for run_id in (fork, *case["run_ids"]):
            assert api.get(f"/v1/runs/{run_id}", headers=ana).status_code == 404
            assert api.post(f"/v1/runs/{run_id}/feedback", json={"score": 0}, headers=ana).status_code == 404


def test_a_chat_client_tags_its_run_and_rates_it_and_wrong_ones_are_refused():
    with served(write("desk.yaml", DESK)) as api:
        client = openai.OpenAI(base_url=f"{api.base_url}/v1", api_key="any")
        asked = {"model": "desk", "messages": [{"role": "user", "content": "1"}]}
        reply = client.chat.completions.create(**asked, extra_body={"tags": {"plan": "pro"}})
        chunks = list(client.chat.completions.create(**asked, stream=True))
        path = f"/v1/runs/{reply.cogloom['run_id']}/feedback"

        assert api.post(path, json={"score": 1}).json()["tags"] == {"plan": "pro"}
        assert api.post(f"/v1/runs/{chunks[-1].cogloom['run_id']}/feedback", json={"score": 0}).status_code == 200
        for body in ({}, {"score": 2}, {"score": "1"}, {"score": 1, "note": ""}, {"score": 1, "comment": "x" * 10_001}):
            assert api.post(path, json=body).status_code == 422
        assert start(api, "r", tags={"a b": "c"}).status_code == 422
        with pytest.raises(openai.UnprocessableEntityError, match="tag's key"):
            client.chat.completions.create(**asked, extra_body={"tags": {"a b": "c"}})


def test_the_list_takes_the_filters_and_refuses_what_it_does_not_know():
    with served(write("desk.yaml", DESK)) as api:
        version = start(api, "pro", user="ana", tags={"plan": "pro"}).json()["graph_version"]
        start(api, "crashed", "0", tags={"plan": "free"})

        assert ids_in(api.get("/v1/runs?status=failed")) == ["crashed"]
        assert ids_in(api.get("/v1/runs?tag=plan=pro&graph=desk&since=1h&user=ana")) == ["pro"]
        assert ids_in(api.get(f"/v1/runs?graph_version={version}")) == ["crashed", "pro"]
        assert ids_in(api.get("/v1/runs?graph_version=other")) == []
        assert "query.state" in api.get("/v1/runs?state=failed").json()["error"]["message"]
        for query in ("status=bad", "status=failed&status=limit", "tag=plan", "since=soon", "cursor=abc", "cursor=é"):
            assert api.get(f"/v1/runs?{query}").status_code == 422
        assert api.get("/v1/runs?graph=other").status_code == 404


@pytest.mark.parametrize("store", ["embedded", "shared"])
def test_pages_hold_each_run_once_though_runs_begin_together_come_and_go(store, request):
    if store == "shared":
        request.getfixturevalue(store)
    graph = cogloom.load(write("desk.yaml", DESK))
    for run_id in "abcde":
        graph.run("1", run_id=run_id, user=run_id)
    with open_database().writing() as connection:
        connection.execute(update(runs).where(runs.c.run_id.in_(["b", "c", "d"])).values(started=1 / 3))
    with served("desk.yaml") as api:
        first = api.get("/v1/runs?limit=3")
        start(api, "newer")
        cli_json("runs", "prune", "--older-than", "0", "--user", "b")
        second = api.get("/v1/runs", params={"limit": 2, "cursor": first.json()["next_cursor"]})

    assert ids_in(first) == ["e", "a", "b"]
    assert ids_in(second) == ["c", "d"]
    assert second.json()["next_cursor"] is None


@pytest.mark.usefixtures("fleet")
def test_a_worker_keeps_a_runs_tags_and_version():
    graph = write("desk.yaml", DESK)
    with served(graph) as api:
        queued = api.post("/v1/runs", json={"run_id": "r", "input": "1", "tags": {"plan": "pro"}}).json()
        assert queued["tags"] == {"plan": "pro"}
        assert api.post("/v1/runs/r/feedback", json={"score": 1}).status_code == 409

        with started("worker", graph):
            done = api.get("/v1/runs/r?wait=60").json()

        assert done["graph_version"] == cogloom.load(graph).version
        assert ids_in(api.get("/v1/runs?tag=plan=pro&status=completed")) == ["r"]
