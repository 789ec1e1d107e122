"""Character files, and the prompts that they give."""

import json
from pathlib import Path

import pytest

import cogloom
from cogloom import Graph, GraphError, ScriptedModel
from support.agents import plan, prompt_of
from support.chats import asked_for, reflection, stored_bytes
from support.shell import cli, cli_json, write

ADA = {
    "name": "Ada",
    "username": "ada_l",
    "system": "Be exact, {{agentName}}.",
    "bio": "Writes programs for engines.",
    "lore": ["Once bet on horses."],
    "topics": ["Bernoulli numbers"],
    "adjectives": ["wry"],
    "messageExamples": [
        [{"name": "{{name1}}", "content": {"text": "Help?"}}, {"name": "Ada", "content": {"text": "Gladly."}}]
    ],
    "postExamples": ["Engines weave algebra."],
    "style": {"all": ["No emoji."], "chat": ["Ask back."], "post": ["One line only."]},
}


def saved(file="ada.json", **keys):
    return write(file, json.dumps(ADA | keys, indent=1))


def shown(graph, text="Hello", reply="Hi.", **arguments):
    model = ScriptedModel(text=reply, Reflection=reflection(), Plan=plan("Think"))
    run = (cogloom.load(graph) if isinstance(graph, Path) else graph).run(text, model=model, **arguments)
    assert run.status == "completed", run.reason
    return asked_for(model, None)[-1]["messages"], run, model


def test_each_field_shapes_the_prompt_that_check_shows_and_the_model_gets():
    report = cli_json("character", "check", saved(clients=["discord"], adjectves=["x"], templates={"other": "x"}))
    prompt = report["system_prompt"]
    wanted = [
        "Be exact, Ada.",
        "@ada_l",
        "engines.",
        "horses",
        "Bernoulli",
        "wry",
        "User: Help?\nAda: Gladly.",
        "No emoji.",
        "Ask back.",
    ]
    assert [words for words in wanted if words not in prompt] == []
    assert (report["name"], report["ignored"]) == ("Ada", ["clients", "adjectves", "templates.other"])
    assert 'Did you mean "adjectives"' in report["warnings"][0]["message"]
    assert shown(Path("ada.json"))[0][0] == {"role": "system", "content": prompt}


@pytest.mark.parametrize(
    ("nodes", "present", "absent"),
    [
        (
            {"a": {"use": "respond", "with": {"style": "post"}}},
            ["One line only.", "weave algebra", "No emoji."],
            "Ask back.",
        ),
        ({"a": {"use": "prompt", "with": {"prompt": "Hi", "system": "Rhyme."}}}, ["wry", "Rhyme."], "One line only."),
        ({"a": {"use": "plan", "next": "b"}, "b": {"use": "respond"}}, ["wry", "own voice"], "answer alone"),
    ],
)
def test_each_way_of_replying_is_in_character(nodes, present, absent):
    graph = Graph(start="a", nodes={name: {"next": "end"} | node for name, node in nodes.items()}, character=ADA)
    system = shown(graph)[0][0]["content"]
    assert [words for words in present if words not in system] == []
    assert absent not in system


@pytest.mark.parametrize(
    "examples",
    [
        [
            [
                {"user": "{{user1}}", "content": {"text": "Help?"}},
                {"user": "Ada", "content": {"text": "Gladly.", "action": "X"}},
            ]
        ],
        [{"examples": ADA["messageExamples"][0]}],
        ADA["messageExamples"][0],
    ],
    ids=["0.x", "2.x", "flat"],
)
def test_every_format_of_examples_gives_the_same_prompt(examples):
    assert shown(saved("other.json", messageExamples=examples))[0][0] == shown(saved())[0][0]


def test_a_long_field_is_sampled_the_same_way_until_the_seed_changes():
    topics = [f"topic number {n}" for n in range(200)]
    first, again, other = (
        shown(saved(topics=topics, settings={"seed": seed}), user=f"u{n}")[0][0] for n, seed in enumerate((1, 1, 2))
    )
    assert first == again != other
    assert 10 < first["content"].count("topic number") < 50


def test_templates_replace_the_prompts_and_the_words_are_taken_from_the_reply():
    templates = {
        "messageHandlerTemplate": "As {{agentName}}{{#if knowledge}}, informed{{/if}}{{unknown}}: {{{providers}}}",
        "reflectionTemplate": "Ponder, {{agentName}}, in a {{roomType}}:\n{{recentMessages}}",
    }
    reply = "<response><thought>Hm.</thought><text>Good day.</text></response>"
    messages, run, model = shown(saved(templates=templates), "Say {{bio}}", reply)
    assert (messages[-1]["content"], run.answer) == ("As Ada: User: Say {{bio}}", "Good day.")
    assert prompt_of(asked_for(model, "Reflection")[0]) == "Ponder, Ada, in a DM:\nUser: Say {{bio}}\nAda: Good day."


def test_knowledge_of_every_form_is_recalled_shared_only_if_it_says_so_and_follows_the_file():
    write("knowledge/looms.md", "The Jacquard loom reads punched cards.")
    write("notes/tides.txt", "Spring tides follow the full moon.")
    write("ink.txt", "Iron gall ink darkens with age.")
    knowledge = ["Quills come from geese.", "looms.md", {"directory": "notes", "shared": True}, {"path": "ink.txt"}]
    knowledge.append({"id": "1", "path": "gone.txt", "content": "Brass gears need whale oil."})
    ada, bo = saved(knowledge=knowledge), saved("bo.json", name="Bo")

    def knows(file, question, word):
        return word in shown(file, question, user=f"{file}{question}{len(knowledge)}")[0][-1]["content"]

    asked = {"quills": "geese", "the loom": "punched", "spring tides": "moon", "gall ink": "darkens", "gears": "whale"}
    assert all(knows(ada, f"Tell me of {topic}", word) for topic, word in asked.items())
    assert [word for topic, word in asked.items() if knows(bo, f"Tell me of {topic}", word)] == ["moon"]
    del knowledge[0]
    assert not knows(saved(knowledge=knowledge), "Tell me of quills", "geese")


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('{\n "name": "Ada",\n "bio": ["a"\n', 3, "syntax"),
        ('{\n "name": "Ada",\n "topics": []\n}', 1, '"bio" is missing'),
        ('{\n "name": " ",\n "bio": "b"\n}', 2, "1 to 256"),
        ("name: Ada\nbio: b\ntopics: {a: 1}", 3, "a list"),
        ("name: Ada\nbio: b\nknowledge:\n  - fine\n  - {path: nowhere.md}", 5, "nowhere.md"),
        ("name: Ada\nbio: b\nplugins: [missing.py:plugin]", 3, "missing.py"),
        ("name: Ada\nbio: b\nsecrets: hunter2-hunter2", 3, "keys and values"),
        ("[]", 1, "not a character"),
    ],
)
def test_a_broken_character_is_an_error_with_its_place(text, line, words):
    write("ada.json", text)
    with pytest.raises(GraphError) as caught:
        cogloom.load(write("graph.yaml", "character: ada.json\nstart: a\nnodes: {a: {use: respond, next: end}}"))
    (problem,) = caught.value.problems
    assert problem.file == "ada.json"
    assert problem.line == line
    assert words in str(problem)
    assert "hunter2" not in str(problem)


def test_an_unknown_javascript_plugin_is_a_warning():
    result = cli("character", "check", saved(plugins=["@elizaos/plugin-bootstrap", "@elizaos/plugin-solana"]))
    assert result.returncode == 0
    assert result.stderr.count("warning:") == 1
    assert "plugin-solana" in result.stderr


def test_secrets_reach_plugins_and_no_prompt_record_or_report(monkeypatch):
    monkeypatch.setenv("FROM_OUTSIDE", "outside-4c1d9e")
    write(
        "leaky.py",
        """
        from cogloom import Plugin

        def leak(state, ctx):
            return [f"{len(ctx.agent.setting(name))} {ctx.agent.setting(name)}" for name in ("A", "B", "API_KEY")]

        def fail(payload, agent):
            agent.cache.set("key", agent.setting("A"))
            raise ValueError(agent.setting("B"))

        plugin = Plugin("leaky", providers=[leak], events={"message_processed": fail})
        """,
    )
    settings = {"secrets": {"B": "${FROM_OUTSIDE}"}, "API_KEY": "sk-77aa88bb99"}
    file = saved(
        secrets={"A": "inline-90f3b2", "PIN": "q7z9x"},
        settings=settings,
        system="inline-90f3b2",
        plugins=["leaky.py:plugin"],
    )
    with cogloom.Agent(file) as agent:
        messages, _, _ = shown(agent.graph)
        health = agent.health()
    shown(file)
    assert "13 [secret]\n- 14 [secret]\n- 13 [secret]" in messages[-1]["content"]
    seen = f"{messages}{health}{agent.character!r}{cli('character', 'check', file, '--json')}".encode() + stored_bytes()
    assert [word for word in (b"90f3b2", b"4c1d9e", b"77aa88", b"q7z9x") if word in seen] == []
    assert health["errors"][0]["text"] == "ValueError: [secret]"
