"""A front end that keeps its messages and state as AG-UI's events tell it to."""

import json
import secrets

from ag_ui.core import Event
from pydantic import TypeAdapter

from support.serving import events_in

_EVENT = TypeAdapter(Event)


class FrontEnd:
    def __init__(self, api, graph, key=None, **fields):
        self.api = api
        self.graph = graph
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.fields = {"threadId": secrets.token_hex(4), **fields}
        self.messages = []
        self.state = {}
        self.interrupts = []
        self.events = []  # Those of the last response.

    def say(self, content, **fields):
        self.messages.append({"id": secrets.token_hex(4), "role": "user", "content": content})
        return self.run(**fields)

    def answer(self, payload=None, status="resolved", **fields):
        """Gives every open interrupt the same answer."""
        resume = [{"interruptId": each["id"], "status": status, "payload": payload} for each in self.interrupts]
        return self.run(resume=resume, **fields)

    def body(self, **fields):
        return {"runId": secrets.token_hex(4), "messages": self.messages, "state": self.state, **self.fields, **fields}

    def post(self, **fields):
        return self.api.post(f"/v1/agui/{self.graph}", json=self.body(**fields), headers=self.headers)

    def run(self, hang_up_at=None, **fields):
        """Sends a request, and returns its last event. It drops the connection after one of the type `hang_up_at`."""
        self.events = []
        with self.api.stream("POST", f"/v1/agui/{self.graph}", json=self.body(**fields), headers=self.headers) as sent:
            assert sent.status_code == 200, sent.read()
            for each in events_in(sent):
                event = json.loads(each["data"])
                _EVENT.validate_python(event)
                self.events.append(event)
                self._apply(event)
                if event["type"] == hang_up_at:
                    break
        return self.events[-1]

    def _apply(self, event):
        match event["type"]:
            case "TEXT_MESSAGE_START":
                self.messages.append({"id": event["messageId"], "role": event["role"], "content": ""})
            case "TEXT_MESSAGE_CONTENT":
                self.messages[-1]["content"] += event["delta"]
            case "TOOL_CALL_START":
                call = {"id": event["toolCallId"], "function": {"name": event["toolCallName"], "arguments": ""}}
                self.messages.append({"id": event["parentMessageId"], "role": "assistant", "toolCalls": [call]})
            case "TOOL_CALL_ARGS":
                self.messages[-1]["toolCalls"][0]["function"]["arguments"] += event["delta"]
            case "TOOL_CALL_RESULT":
                result = {key: event[key] for key in ("role", "toolCallId", "content")}
                self.messages.append({"id": event["messageId"], **result})
            case "MESSAGES_SNAPSHOT":
                self.messages = list(event["messages"])
            case "STATE_SNAPSHOT":
                self.state = event["snapshot"]
            case "RUN_FINISHED":
                self.interrupts = event["outcome"].get("interrupts", [])

    def of_type(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def transcript(self):
        return transcript_of(self.messages)


def transcript_of(messages):
    """Each message as a line."""
    lines = []
    for message in messages:
        functions = [call["function"] for call in message.get("toolCalls", ())]
        calls = [f"{function['name']}({function['arguments']})" for function in functions]
        lines.append(f"{message['role']}: {message.get('content') or ''.join(calls)}")
    return lines
