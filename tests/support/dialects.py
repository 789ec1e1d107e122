"""One reply in each provider's own words, for the scripted endpoint to send."""

import json
from dataclasses import dataclass

from support.endpoint import Raw, Stream, completion, delta

SIGNATURE = "c2lnbmVkIHRob3VnaHQ"


@dataclass
class Said:
    text: str = ""
    call: tuple | None = None  # A tool's name and arguments.
    thinks: bool = False
    end: str = "stop"  # Or "length" or "refusal".

    @property
    def halves(self):
        return [self.text[: len(self.text) // 2], self.text[len(self.text) // 2 :]]


def chat(said, request):
    fields = {"reasoning_content": SIGNATURE} if said.thinks else {}
    if said.call:
        function = {"name": said.call[0], "arguments": json.dumps(said.call[1])}
        fields["tool_calls"] = [{"index": 0, "id": "call_1", "type": "function", "function": function}]
    if said.end == "refusal":
        return completion(None, usage=(40, 7), refusal=said.text)
    if not request.get("stream"):
        return completion(said.text, said.end, (40, 7), **fields)
    usage = {"choices": [], "usage": {"prompt_tokens": 40, "completion_tokens": 7, "total_tokens": 47}}
    pieces = [delta(content=half) for half in said.halves]
    return Stream([delta(role="assistant", **fields), *pieces, delta(said.end), usage])


def responses(said, request):
    items = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}] if said.thinks else []
    text = {"type": "output_text", "text": said.text, "annotations": []}
    if said.text:
        part = {"type": "refusal", "refusal": said.text} if said.end == "refusal" else text
        items.append({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]})
    if said.call:
        function = {"name": said.call[0], "arguments": json.dumps(said.call[1])}
        items.append({"type": "function_call", "id": "fc_1", "call_id": "call_1", **function})
    usage = {"input_tokens": 40, "output_tokens": 7, "total_tokens": 47}
    whole = {"id": "resp_1", "object": "response", "model": "m", "status": "completed", "output": items, "usage": usage}
    if said.end == "length":
        whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    if not request.get("stream"):
        return Raw(whole)
    events = [{"type": "response.created", "response": whole | {"output": [], "status": "in_progress", "usage": None}}]
    for at, item in enumerate(items):
        place = {"output_index": at, "item_id": item["id"], "content_index": 0}
        emptied = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        events.append({"type": "response.output_item.added", **place, "item": item | emptied})
        if item["type"] == "message":
            events += [{"type": "response.output_text.delta", **place, "delta": half} for half in said.halves]
        if item["type"] == "function_call":
            events.append({"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]})
        events.append({"type": "response.output_item.done", **place, "item": item})
    return Stream([*events, {"type": f"response.{whole['status']}", "response": whole}])


def anthropic(said, request):
    if (forced := request.get("tool_choice", {}).get("name")) and said.end == "stop":  # LangChain's typed output.
        said = Said(call=(forced, json.loads(said.text)))
    blocks = [{"type": "thinking", "thinking": "Let me see.", "signature": SIGNATURE}] if said.thinks else []
    blocks += [{"type": "text", "text": said.text}] if said.text else []
    blocks += [{"type": "tool_use", "id": "call_1", "name": said.call[0], "input": said.call[1]}] if said.call else []
    end = {"stop": "tool_use" if said.call else "end_turn", "length": "max_tokens"}.get(said.end, said.end)
    usage = {"input_tokens": 40, "output_tokens": 7}
    whole = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    if not request.get("stream"):
        return Raw(whole | {"content": blocks, "stop_reason": end})
    events = [{"type": "message_start", "message": whole | {"content": []}}]
    for at, block in enumerate(blocks):
        if block["type"] == "text":
            start, pieces = {"text": ""}, [{"type": "text_delta", "text": half} for half in said.halves]
        elif block["type"] == "tool_use":
            start, pieces = {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            start = {"thinking": "", "signature": ""}
            pieces = [{"type": "thinking_delta", "thinking": block["thinking"]}]
            pieces.append({"type": "signature_delta", "signature": SIGNATURE})
        events.append({"type": "content_block_start", "index": at, "content_block": block | start})
        events += [{"type": "content_block_delta", "index": at, "delta": piece} for piece in pieces]
        events.append({"type": "content_block_stop", "index": at})
    ending = {"type": "message_delta", "delta": {"stop_reason": end}, "usage": usage}
    return Stream([*events, ending, {"type": "message_stop"}])
