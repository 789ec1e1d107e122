"""Models with each reply kept in a file, so that no request is made twice."""

import asyncio
import json
import time

from cogloom.core.messages import Reply
from cogloom.models.local.server import LocalModel
from cogloom.models.openai import Endpoint
from cogloom.models.spec import LOCAL_WINDOW, ModelSpec
from cogloom.util.values import digest


class Recorded:
    """`calls` has the tokens and seconds of each request, as they were when it was first made."""

    def keep_in(self, path):
        self.calls, self._path = [], path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        # A line that a kill cut short is asked for again.
        rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.endswith("}")]
        self._rows = {row["request"]: row for row in rows}
        self._turns = {}

    async def send(self, body, on_text):
        if body.get("temperature"):  # A sample, which must be new each time.
            return await super().send(body, on_text)
        key = digest(self.name, body)
        async with self._turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()):  # Queueing is not timed.
            if key not in self._rows:
                started = time.perf_counter()
                reply = await super().send(body, on_text)
                row = {"reply": reply.model_dump(), "request": key, "seconds": time.perf_counter() - started}
                with self._path.open("a", encoding="utf-8") as file:
                    print(f"\n{json.dumps(row)}", end="", file=file)
                self._rows[key] = row
        row = self._rows[key]
        self.calls.append(row["reply"]["tokens"] | {"seconds": row["seconds"]})
        return Reply.model_validate(row["reply"])


class RecordedModel(Recorded, LocalModel):
    def __init__(self, name, path):
        super().__init__(ModelSpec(model=name))
        self.context_window = LOCAL_WINDOW
        self.keep_in(path)


class RecordedHostedModel(Recorded, Endpoint):
    def __init__(self, name, path):
        super().__init__(ModelSpec(model=name, timeout=1200))
        self.keep_in(path)
