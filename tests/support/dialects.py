"""One reply in each provider's own words, for the scripted endpoint to send."""

import json
import struct
import zlib
from dataclasses import dataclass

from support.endpoint import Raw, Stream, completion, delta

SIGNATURE = "c2lnbmVkIHRob3VnaHQ"


@dataclass
class Said:
    text: str = ""
    call: tuple | None = None  # A tool's name and arguments.
    thinks: bool = False
    end: str = "stop"  # Or "length" or "refusal", or a provider's own word.
    usage: dict | None = None  # Further counts, in the provider's own words.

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
    usage = {"input_tokens": 40, "output_tokens": 7, "total_tokens": 47, **(said.usage or {})}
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
    usage = {"input_tokens": 40, "output_tokens": 7, **(said.usage or {})}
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


def bedrock(said, request):
    forced = request.get("toolConfig", {}).get("toolChoice", {}).get("tool")
    if forced and said.end == "stop":  # LangChain's typed output.
        said = Said(call=(forced["name"], json.loads(said.text)))
    ends = {"stop": "tool_use" if said.call else "end_turn", "length": "max_tokens", "refusal": "content_filtered"}
    end = ends.get(said.end, said.end)
    usage = {"inputTokens": 40, "outputTokens": 7, "totalTokens": 47, **(said.usage or {})}
    blocks = []  # Each as it is whole, as it starts in a stream, and as its pieces there.
    if said.thinks:
        thought = {"text": "Let me see.", "signature": SIGNATURE}
        pieces = [{"reasoningContent": {key: value}} for key, value in thought.items()]
        blocks.append(({"reasoningContent": {"reasoningText": thought}}, None, pieces))
    if said.text:
        blocks.append(({"text": said.text}, None, [{"text": half} for half in said.halves]))
    if said.call:
        use = {"toolUseId": "call_1", "name": said.call[0]}
        pieces = [{"toolUse": {"input": json.dumps(said.call[1])}}]
        blocks.append(({"toolUse": use | {"input": said.call[1]}}, {"toolUse": use}, pieces))
    if not request.get("stream"):
        message = {"role": "assistant", "content": [whole for whole, _, _ in blocks]}
        return Raw({"output": {"message": message}, "stopReason": end, "usage": usage, "metrics": {"latencyMs": 1}})

    frames = [aws_frame("messageStart", {"role": "assistant"})]
    for at, (_, start, pieces) in enumerate(blocks):
        if start:
            frames.append(aws_frame("contentBlockStart", {"contentBlockIndex": at, "start": start}))
        frames += [aws_frame("contentBlockDelta", {"contentBlockIndex": at, "delta": piece}) for piece in pieces]
        frames.append(aws_frame("contentBlockStop", {"contentBlockIndex": at}))
    frames.append(aws_frame("messageStop", {"stopReason": end}))
    frames.append(aws_frame("metadata", {"usage": usage, "metrics": {"latencyMs": 1}}))
    return Raw(b"".join(frames))


def aws_frame(name, payload, kind="event"):
    """One message of AWS's binary event stream."""
    headers = b""
    for key, value in {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}.items():
        headers += struct.pack("!B", len(key)) + key.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    lengths = struct.pack("!II", 16 + len(headers) + len(body), len(headers))
    frame = lengths + struct.pack("!I", zlib.crc32(lengths)) + headers + body
    return frame + struct.pack("!I", zlib.crc32(frame))


def gemini(said, request):
    def candidate(parts, **fields):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **fields}], "modelVersion": "m"}

    calls = []
    if said.call:
        signature = {"thoughtSignature": f"{SIGNATURE}="} if said.thinks else {}
        calls.append({"functionCall": {"name": said.call[0], "args": said.call[1]}, **signature})
    end = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}.get(said.end, said.end)
    usage = {"usageMetadata": {"promptTokenCount": 40, "candidatesTokenCount": 7, "totalTokenCount": 47}}
    if not request.get("stream"):
        texts = [{"text": said.text}] if said.text else []
        return Raw(candidate([*texts, *calls], finishReason=end) | usage)
    pieces = [candidate([{"text": half}]) for half in said.halves if half]
    return Stream([*pieces, candidate(calls, finishReason=end) | usage])


def ollama(said, request):
    def line(text, **fields):
        return {"model": "m", "message": {"role": "assistant", "content": text, **fields}, "done": False}

    calls = [{"function": {"name": said.call[0], "arguments": said.call[1]}}] if said.call else []
    end = {"done": True, "done_reason": said.end, "prompt_eval_count": 40, "eval_count": 7}
    lines = [*map(line, said.halves), line("", tool_calls=calls) | end]
    return Raw("".join(f"{json.dumps(each)}\n" for each in lines))
