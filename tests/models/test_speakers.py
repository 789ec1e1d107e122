"""Speakers stay apart in what a model is sent, whether or not its API has a `name`."""

from cogloom import node
from support.agents import one_node
from support.apps import chat_model
from support.endpoint import error


def said(name, content, role="user"):
    return {"role": role, "name": name, "content": content}


def sent(endpoint, *messages, **options):
    @node(writes=["answer"])
    async def ask(state, ctx):
        return {"answer": await ctx.model(list(messages))}

    assert one_node(ask).run("Go.", **options).answer == "Fine."
    return endpoint.requests[-1]["messages"]


def test_merged_messages_keep_each_speaker_and_are_credited_to_neither(endpoint):
    endpoint.script(text="Fine.")

    messages = sent(endpoint, said("Ines", "Tea."), said("Jon", "Coffee."))

    assert messages == [{"role": "user", "content": "Ines: Tea.\n\nJon: Coffee."}]


def test_speakers_are_in_the_text_that_a_langchain_model_gets(endpoint):
    endpoint.script(text="Fine.")
    parts = [{"type": "text", "text": "Coffee."}]

    first, reply, last = sent(
        endpoint, said("Ines", "Tea."), said("Bot", "Yes.", "assistant"), said("Jon", parts), model=chat_model(endpoint)
    )

    assert first["content"] == "Ines: Tea."
    assert reply["content"] == "Yes."
    assert last["content"] == "Jon: Coffee."


def test_several_assistants_are_told_apart(endpoint):
    endpoint.script(text="Fine.")
    replies = [said("Critic", "No.", "assistant"), said("Fan", "Yes.", "assistant")]

    messages = sent(endpoint, said("Ines", "Is it good?"), *replies, said("Ines", "Well?"))

    assert messages[1] == {"role": "assistant", "content": "Critic: No.\n\nFan: Yes."}


def test_a_server_that_refuses_a_name_gets_it_in_the_text(endpoint):
    endpoint.script(text=[error(400, "messages[0].name is not supported"), "Fine."])

    assert sent(endpoint, said("Ines", "Tea.")) == [{"role": "user", "content": "Ines: Tea."}]
