"""Images and files reach every kind of model as what they are, and a run says when one did not."""

import base64
import io
import json
import random
import sqlite3
import struct
import zlib
from contextlib import closing
from pathlib import Path

import docx
import openpyxl
import pytest
from langchain_core.tools import tool

from cogloom import Graph, ScriptedModel, evaluate
from support.agents import events_of, one_node, standard_agent, verdict
from support.dialects import Said
from support.endpoint import error, tool_calls
from support.kinds import KINDS, Provider
from support.shell import ROOT, write


def draw_noise(seed):
    """Returns a PNG that does not compress, and so is longer than any result that a model is shown."""
    noise = random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(300) for _ in range(100))
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 100, 100, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def make_pdf(text):
    stream = f"BT /F1 10 Tf 60 700 Td ({text}) Tj ET"
    font = "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Resources{font}>>",
        f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
    ]
    body = "%PDF-1.4\n"
    table = "xref\n0 5\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    return f"{body}{table}trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()


def make_docx(text):
    document = docx.Document()
    document.add_paragraph(text)
    saved = io.BytesIO()
    document.save(saved)
    return saved.getvalue()


def encode(data):
    return base64.b64encode(data).decode()


def save(name, data):
    Path(name).write_bytes(data)
    return name


PNG = draw_noise(1)
DATA = encode(PNG)
URL = f"data:image/png;base64,{DATA}"
IMAGE = {"type": "image_url", "image_url": {"url": URL}}
PDF = make_pdf("Total due: 88 euros")
LOOK = ScriptedModel.call("look")
GRADE = {"reason": "Fine.", "score": 1}
JUDGE = {"use": "judge", "with": {"instructions": "Is the picture described truly?", "scale": [0, 1]}}


@pytest.fixture(params=KINDS)
def provider(request, endpoint, monkeypatch):
    return Provider(request.param, endpoint, monkeypatch)


def returning(result):
    def look():
        """Takes a picture of the screen."""
        return result

    return {"look": {"use": look, "read_only": True}}


def looker(result, **keys):
    return one_node("respond", {"rounds": 3}, tools=returning(result), **keys)


def painter():
    return one_node("call", {"tool": "look", "into": "result"}, tools=returning(PNG), output="result")


def parts_in(request):
    contents = [message["content"] for message in request["messages"]]
    return [part for content in contents if isinstance(content, list) for part in content]


def images_in(request):
    return [part["image_url"]["url"] for part in parts_in(request) if part["type"] == "image_url"]


def words_in(request):
    texts = [message["content"] for message in request["messages"] if isinstance(message["content"], str)]
    return " ".join([*texts, *(part.get("text", "") for part in parts_in(request))])


def assert_is_shown(request):
    assert images_in(request) == [URL]
    assert DATA[:100] not in words_in(request)


def refusing(marker, words, otherwise="Read."):
    return lambda request: error(400, words) if marker in json.dumps(request) else otherwise


def find_paths(value, path=""):
    """Yields the keys that lead to each string with the picture in it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from find_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from find_paths(item, path)
    elif isinstance(value, str) and value.replace("-", "+").replace("_", "/").endswith(DATA):
        yield path


PLACES = {
    "chat": ".messages.content.image_url.url",
    "responses": ".input.content.image_url",
    "anthropic": ".messages.content.source.data",
    "bedrock": ".messages.content.image.source.bytes",
    "gemini": ".contents.parts.inlineData.data",
    "ollama": ".messages.images",
}


def test_a_tools_image_is_where_each_api_takes_one(provider):
    provider.says(Said(call=("look", {})), Said("A door."))

    run = looker([{"type": "text", "text": "The screen:"}, IMAGE]).run("Look.", model=provider.model())

    assert list(find_paths(provider.requests[-1])) == [PLACES[provider.kind.removeprefix("langchain ")]]
    assert run.answer == "A door."
    assert run.unresolved == []


def test_a_pdf_reaches_each_kind_of_model_as_a_file_or_as_text(provider):
    provider.says(Said("Read."))

    run = one_node("respond").run("What is due?", attachments=[save("bill.pdf", PDF)], model=provider.model())

    assert ("88 euros" if provider.kind == "ollama" else encode(PDF)[:12]) in json.dumps(provider.requests[-1])
    assert run.unresolved == []


def test_a_file_that_no_model_takes_costs_only_itself(provider):
    provider.says(Said("Read."))
    if provider.kind not in ("ollama", "bedrock"):  # Their clients refuse it before it is sent.
        provider.says(error(400, "Unsupported MIME type: application/zip"), Said("Read."))
    files = [save("door.png", PNG), save("all.zip", b"PK\x03\x04\xff")]

    run = one_node("respond").run("What is this?", attachments=files, model=provider.model())

    assert len(list(find_paths(provider.requests[-1]))) == 1
    assert run.unresolved == ["No model saw the file all.zip that was attached. Use one that takes it."]


class Drawing:
    def _repr_png_(self):
        return PNG


FORMS = {
    "OpenAI's part": IMAGE,
    "the Responses API's part": [{"type": "input_image", "image_url": URL}],
    "LangChain's block": [{"type": "image", "base64": DATA, "mime_type": "image/png"}],
    "LangChain's older block": [{"type": "image", "source_type": "base64", "data": DATA, "mime_type": "image/png"}],
    "Anthropic's block": [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}}],
    "a part with the wrong type": {"type": "image_url", "image_url": {"url": URL.replace("png", "jpeg", 1)}},
    "bytes": PNG,
    "bare base64 in data": {"title": "Home", "screenshot": DATA},
    "base64 in lines": base64.encodebytes(PNG).decode(),
    "Markdown": f"The page: ![screen]({URL}) as it is now.",
    "a passage": [{"source": "guide.md", "text": f"See ![it]({URL})"}],
    "an object that draws itself": Drawing(),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_image_is_found_in_each_form_of_result(form):
    model = ScriptedModel(text=[LOOK, "A door."])

    looker(FORMS[form]).run("Look.", model=model)

    assert_is_shown(model.requests[-1])


@pytest.mark.parametrize(
    "result",
    [
        '<img src="data:image/png;base64,iVBORw0KGgo="> is the icon',
        {"type": "image_url", "image_url": {"url": "/etc/passwd"}},
        {"type": "file", "data": "README"},
        "/9j/notes",
    ],
)
def test_an_icon_an_address_and_what_only_looks_like_a_file_stay_text(result):
    model = ScriptedModel(text=[LOOK, "Nothing."])

    looker(result).run("Look.", model=model)

    assert model.requests[-1]["messages"][-1]["content"] in (result, json.dumps(result))


@pytest.mark.parametrize("form", ["lines", "lines in JSON", "PHP", ".NET", "URL-safe"])
def test_an_image_is_found_however_its_base64_is_written(form):
    lines = base64.encodebytes(PNG).decode()
    results = {
        "lines": f"The chart: data:image/png;base64,{lines}That is all.",
        "lines in JSON": json.dumps({"chart": lines}),
        "PHP": json.dumps({"chart": f"data:image/png;base64,{DATA}"}).replace("/", r"\/"),
        ".NET": json.dumps({"chart": DATA}).replace("+", r"\u002B"),
        "URL-safe": {"chart": base64.urlsafe_b64encode(PNG).decode().rstrip("=")},
    }
    model = ScriptedModel(text=[ScriptedModel.call("look"), "A door."])

    looker(results[form]).run("Look.", model=model)

    assert_is_shown(model.requests[-1])


def test_the_word_after_a_full_last_line_of_base64_stays_text():
    lines = base64.encodebytes(PNG + bytes(-len(PNG) % 57)).decode()
    model = ScriptedModel(text=[ScriptedModel.call("look"), "A door."])

    looker(f"The bill: {lines}Paid: no").run("Look.", model=model)

    assert "Paid: no" in str(model.requests[-1]["messages"])


def test_other_binary_data_is_named_and_not_written_out():
    model = ScriptedModel(text=[LOOK, "Nothing."])

    looker(b"\xff" * 3000).run("Look.", model=model)

    assert model.requests[-1]["messages"][-1]["content"] == "[3,000 bytes of binary data, not shown]"


def test_a_langchain_tools_image_is_shown():
    @tool
    def look() -> list:
        """Takes a picture of the screen."""
        return FORMS["LangChain's block"]

    model = ScriptedModel(text=[LOOK, "A door."])

    one_node("respond", {"rounds": 3}, tools={"look": look}).run("Look.", model=model)

    assert_is_shown(model.requests[-1])


def test_an_mcp_servers_image_is_shown_with_its_text():
    server = {"mcp": {"command": ["python", str(ROOT / "tests/support/mcp_pictures.py"), save("door.png", PNG)]}}
    model = ScriptedModel(text=[ScriptedModel.call("desk__look"), "A door."])

    one_node("respond", {"rounds": 3}, tools={"desk": server}).run("Look.", model=model)

    assert_is_shown(model.requests[-1])
    assert "The screen:" in words_in(model.requests[-1])


def test_the_images_of_one_round_follow_all_of_its_results(endpoint):
    endpoint.script(text=[tool_calls(("a", "look", "{}"), ("b", "look", "{}")), "A door."])

    looker(PNG).run("Look.", model="openai:m")

    assert [message["role"] for message in endpoint.requests[-1]["messages"]][-3:] == ["tool", "tool", "user"]


def test_a_model_without_native_tools_is_shown_the_image():
    model = ScriptedModel(Action=[{"tool": "look", "arguments": {}}, {"answer": "A door."}])
    model.abilities.tools = False

    looker(PNG).run("Look.", model=model)

    assert_is_shown(model.requests[-1])


def test_a_typed_answer_is_written_with_the_image_in_sight():
    shape = {"title": "Seen", "type": "object", "properties": {"what": {"type": "string"}}}
    model = ScriptedModel(text=[LOOK, "A door."], Seen={"what": "A door."})

    one_node("respond", {"rounds": 3, "schema": shape}, tools=returning(PNG)).run("Look.", model=model)

    assert_is_shown(model.requests[-1])


def test_an_image_that_a_template_writes_out_is_sent_as_an_image():
    nodes = {
        "get": {"use": "call", "with": {"tool": "look", "into": "result"}, "next": "ask"},
        "ask": {"use": "prompt", "with": {"prompt": "Describe {{ result }}"}, "next": "end"},
    }
    model = ScriptedModel(text="A door.")

    Graph(start="get", nodes=nodes, tools=returning(PNG)).run("Go.", model=model)

    assert_is_shown(model.requests[-1])


def test_a_lookups_image_is_shown():
    tools = {"look": {"use": lambda query: PNG, "read_only": True}}
    model = ScriptedModel(text="A door.")

    one_node("respond", {"lookup": ["look"]}, tools=tools).run("What is there?", model=model)

    assert_is_shown(model.requests[-1])


def test_the_evaluator_sees_what_the_executor_saw():
    model = ScriptedModel(text=[LOOK, "A door."], EvaluationResult=verdict("TERMINATE", 0.3))

    standard_agent(returning(PNG), evaluate={"always": True}).run("Look.", model=model)

    assert_is_shown(next(request for request in model.requests if "response_format" in request))


def test_an_image_outlasts_a_pause_and_a_turn_and_is_stored_once():
    tools = returning(FORMS["LangChain's block"]) | {"pay": {"use": lambda: "Paid.", "approval": "required"}}
    graph = one_node("respond", {"rounds": 3}, tools=tools)
    model = ScriptedModel(text=[LOOK, ScriptedModel.call("pay"), "Paid.", "It was red."])

    waiting = graph.run("Look, and pay.", model=model, thread="t")
    graph.resume(waiting.run_id, approve=[waiting.pending[0].id], model=model)
    graph.run("What colour was it?", model=model, thread="t")

    assert_is_shown(model.requests[-2])
    assert_is_shown(model.requests[-1])
    with closing(sqlite3.connect("home/cogloom.db")) as database:
        assert "".join(database.iterdump()).count(DATA[:100]) == 1


def test_compaction_keeps_the_latest_image_whole_and_lets_older_ones_go():
    pictures = [draw_noise(2), draw_noise(3), draw_noise(4), PNG]
    nodes = {
        "fit": {"use": "compact", "with": {"budget": 2400, "summary": False}, "next": "say"},
        "say": {"use": "respond", "next": "end"},
    }
    graph = Graph(start="fit", nodes=nodes)
    model = ScriptedModel(text="A door.")

    runs = [graph.run("And this?", attachments=[save("a.png", each)], model=model, thread="t") for each in pictures]

    assert images_in(model.requests[-1])[-1] == URL
    assert len(images_in(model.requests[-1])) < 3
    assert [run.unresolved for run in runs] == [[]] * 4


def test_a_full_window_gives_up_the_older_results_images(endpoint):
    pictures = iter([draw_noise(2), draw_noise(3), PNG])
    graph = one_node("respond", {"rounds": 5}, tools={"look": {"use": lambda: next(pictures), "read_only": True}})
    endpoint.script(text=[*(tool_calls((id, "look", "{}")) for id in "abc"), "A door."])

    graph.run("Look.", model={"model": "openai:m", "context_window": 2400})

    assert_is_shown(endpoint.requests[-1])
    assert "An attachment was left out" in words_in(endpoint.requests[-1])


def test_an_image_counts_as_a_picture_and_not_as_its_base64():
    run = looker(PNG, limits={"tokens": 16_000}).run("Look.", model=ScriptedModel(text=[LOOK, "A door."]))

    assert run.status == "completed"
    assert 800 < run.usage.tokens < 2000


def test_a_run_says_that_its_model_could_not_see_a_tools_image_and_asks_only_once(endpoint):
    calls = iter([tool_calls(("a", "look", "{}")), tool_calls(("b", "look", "{}")), "I cannot see."])
    refusal = error(400, "image_url is only supported by certain models.")
    endpoint.script(text=lambda request: refusal if images_in(request) else next(calls))

    run = looker(PNG).run("Look.", model="openai:m")

    assert run.unresolved == ['No model saw an image that the tool "look" returned. Use one that takes it.']
    assert DATA[:100] not in json.dumps(endpoint.requests[-1])
    assert sum(bool(images_in(request)) for request in endpoint.requests) == 1


def test_a_run_says_which_of_its_models_could_not_see(endpoint, monkeypatch):
    monkeypatch.delenv("COGLOOM_MODEL", raising=False)
    blind = refusing("image_url", "This model does not support images.")
    endpoint.script(text=lambda request: blind(request) if request["model"] == "m" else "A door.")
    nodes = {
        "first": {"use": "prompt", "with": {"prompt": "Look."}, "next": "second"},
        "second": {"use": "prompt", "with": {"prompt": "Look."}, "model": "blind", "next": "end"},
    }
    graph = Graph(start="first", nodes=nodes, models={"default": "openai:sighted", "blind": "openai:m"})

    run = graph.run("Look.", attachments=[IMAGE])

    assert run.unresolved == ["openai:m could not see an image that was attached."]


@pytest.mark.parametrize("is_a_part", [False, True])
def test_a_word_file_is_sent_as_its_text(is_a_part):
    data = make_docx("The rent is 740 euros.")
    part = {
        "type": "file",
        "file": {"filename": "a.docx", "file_data": f"data:application/octet-stream;base64,{encode(data)}"},
    }
    model = ScriptedModel(text="Read.")

    run = one_node("respond").run("Read.", attachments=[part if is_a_part else save("a.docx", data)], model=model)

    assert "740 euros" in words_in(model.requests[0])
    assert run.unresolved == []


def test_a_workbook_is_sent_as_its_text():
    workbook = openpyxl.Workbook()
    workbook.active.title = "Rents"
    workbook.active.append(["Flat 2", 740])
    workbook.save("rents.xlsx")
    model = ScriptedModel(text="Read.")

    one_node("respond").run("Read.", attachments=["rents.xlsx"], model=model)

    assert "# Rents" in words_in(model.requests[0])
    assert "740" in words_in(model.requests[0])


def test_a_refused_pdf_is_sent_as_its_text(endpoint):
    endpoint.script(text=refusing("file_data", "This server does not take files."))

    run = one_node("respond").run("Read.", attachments=[save("bill.pdf", PDF)], model="openai:m")

    assert "88 euros" in words_in(endpoint.requests[-1])
    assert [each.sent_as for each in events_of(run, "model_called")[0].withheld] == ["text"]
    assert run.unresolved == []


@pytest.mark.parametrize(
    ("name", "good", "words"),
    [
        ("bad.pdf", PDF, "The file you uploaded is badly formatted or corrupted."),
        ("bad.docx", PDF, "Invalid file data: only application/pdf is supported."),
        ("bad.png", PNG, "You uploaded an unsupported image."),
        ("bad.png", PNG, "Could not process image"),
        ("bad.bmp", PNG, "image/bmp is not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "good",
)
def test_a_bad_file_costs_neither_its_neighbour_nor_another_user(endpoint, name, good, words):
    endpoint.script(text=refusing(encode(b"\xffdamaged"), words))
    graph = one_node("respond", models={"default": "openai:m"})
    files = [save(name, b"\xffdamaged"), save("good.pdf" if good == PDF else "good.png", good)]

    first = graph.run("Read.", attachments=files, user="bo")
    graph.run("Read.", attachments=files[1:], user="ana")

    assert len(first.unresolved) == 1
    assert encode(good) in json.dumps(endpoint.requests[-2])
    assert encode(good) in json.dumps(endpoint.requests[-1])


ASKED = {"input": [{"role": "user", "content": [{"type": "text", "text": "What is this?"}, IMAGE]}]}


@pytest.mark.parametrize(
    ("graph", "scenario", "replies"),
    [
        (one_node("respond"), ASKED, "A door."),
        (looker(PNG), {"input": "Look."}, [LOOK, "A door."]),
        (painter(), {"input": "Draw."}, ""),
        (one_node("respond"), {"input": "Describe a door.", "ground_truth": URL}, "A door."),
    ],
    ids=["input", "result", "output", "ground truth"],
)
def test_a_judge_is_shown_each_image_of_a_case(endpoint, graph, scenario, replies):
    endpoint.script(any=GRADE)

    made = evaluate(graph, [scenario], [JUDGE], model=ScriptedModel(text=replies), judge="openai:m")

    assert_is_shown(endpoint.requests[-1])
    assert made.scores == {"judge": 1}


@pytest.mark.parametrize(("marker", "score"), [("image_url", None), ("nothing refused", 1)])
def test_only_a_judge_that_saw_the_image_gives_a_score_and_a_replay_agrees(endpoint, marker, score):
    endpoint.script(text="A door.", any=refusing(marker, "This model does not support images.", GRADE))
    write("g.yaml", "start: a\nnodes: {a: {use: respond, next: end}}")
    write("suite.yaml", json.dumps({"graph": "g.yaml", "scenarios": [ASKED], "evaluators": [JUDGE]}))

    recorded = evaluate("suite.yaml", model="openai:m", judge="openai:j", record=True)
    endpoint.requests.clear()
    replayed = evaluate("suite.yaml", model="openai:m", judge="openai:j", replay="all")

    assert [made.scenarios[0].score("judge") for made in (recorded, replayed)] == [score, score]
    assert ("could not see an image" in str(replayed.scenarios[0].results[0].error)) == (score is None)
    assert endpoint.requests == []


def test_a_case_says_that_its_simulated_user_could_not_see(endpoint):
    turns = iter([{"done": False, "message": "Draw a door."}, {"done": True, "message": ""}])
    endpoint.script(any=lambda request: error(400, "No vision.") if images_in(request) else next(turns))
    scenarios = [{"simulate": {"goal": "Get a drawing."}}]

    made = evaluate(painter(), scenarios, ["completed"], model=ScriptedModel(), user_model="openai:m")

    assert made.scenarios[0].simulation["unresolved"] == ["openai:m could not see an image."]


def test_a_simulated_user_sees_the_image_that_it_is_given():
    user = ScriptedModel(UserTurn=[{"done": False, "message": "Draw a door."}, {"done": True, "message": ""}])

    evaluate(
        painter(), [{"simulate": {"goal": "Get a drawing."}}], ["completed"], model=ScriptedModel(), user_model=user
    )

    assert_is_shown(user.requests[-1])
