from collections.abc import Iterator
from random import Random
from typing import Any

from cogloom.bench.tasks.world import ASKS, PEOPLE, Row, Task, World, call, draw_ids

_TOPICS = ("budget", "hiring", "launch", "safety", "design", "pricing")
_ROOMS = ("Cedar", "Maple", "Birch", "Aspen", "Willow")


class Office(World):
    name = "office"
    readers = ("search_meetings", "get_meeting", "get_room")
    writers = ("move_meeting", "set_room", "invite")
    rules = "A meeting of more than 10 people may not be moved to another hour. Only its host may change its room."

    @staticmethod
    def invent(rng: Random) -> dict[str, Any]:
        topics = rng.sample(_TOPICS, 3)
        rooms = rng.sample(_ROOMS, 5)
        hosts = rng.sample(PEOPLE, 3)
        hours = rng.sample(range(8, 15), 3)
        sizes = rng.sample(range(4, 20), 3)
        meetings = {
            meeting: {"topic": topics[at], "host": hosts[at], "hour": hours[at], "room": rooms[at], "people": sizes[at]}
            for at, meeting in enumerate(draw_ids(rng, "M", 3))
        }
        return {"meetings": meetings, "rooms": {room: {"seats": rng.randint(21, 40)} for room in rooms}}

    def search_meetings(self, topic: str) -> list[Row]:
        """Find meetings by their topic."""
        return [
            {"meeting_id": name, "topic": meeting["topic"]}
            for name, meeting in self.data["meetings"].items()
            if meeting["topic"] in topic.casefold()
        ]

    def get_meeting(self, meeting_id: str) -> Row:
        """Get a meeting's topic, host, starting hour, room and number of people."""
        return dict(self.row("meetings", meeting_id))

    def get_room(self, room: str) -> Row:
        """Get how many seats a room has."""
        return dict(self.row("rooms", room))

    def move_meeting(self, meeting_id: str, hour: int) -> str:
        """Change the hour at which a meeting starts, from 0 to 23."""
        self.row("meetings", meeting_id)["hour"] = hour
        return "Moved."

    def set_room(self, meeting_id: str, room: str) -> str:
        """Change the room of a meeting."""
        self.row("rooms", room)
        self.row("meetings", meeting_id)["room"] = room.strip().title()
        return "Changed."

    def invite(self, meeting_id: str, person: str) -> str:
        """Invite a person to a meeting, by name."""
        meeting = self.row("meetings", meeting_id)
        meeting["invited"] = sorted({*meeting.get("invited", ()), person.strip().title()})
        return "Invited."

    def tasks(self, rng: Random) -> Iterator[Task]:
        (a, first), (b, second), (c, third) = self.data["meetings"].items()
        *_, spare, other = self.data["rooms"]
        hosts = (first["host"], second["host"], third["host"])
        guest = rng.choice([person for person in PEOPLE if person not in hosts])
        hour = rng.randint(15, 18)
        delay = rng.randint(2, 4)
        bound = first["people"] + rng.choice([-2, 2])
        room = spare if first["people"] > bound else other
        earlier = a if first["hour"] < second["hour"] else b
        yield Task(
            "chained", f"Invite {guest} to the {first['topic']} meeting.", [call("invite", meeting_id=a, person=guest)]
        )
        yield Task(
            "conditional",
            f"If more than {bound} people come to {a}, hold it in {spare}. If not, hold it in {other}.",
            [call("set_room", meeting_id=a, room=room)],
        )
        yield Task(
            "multi-part",
            f"Who hosts {c}? Then start {a} at {hour}:00 and invite {guest} to {b}.",
            [call("move_meeting", meeting_id=a, hour=hour), call("invite", meeting_id=b, person=guest)],
            [third["host"]],
        )
        yield Task(
            "arithmetic",
            f"Put meeting {b} off by {delay} hours.",
            [call("move_meeting", meeting_id=b, hour=second["hour"] + delay)],
        )
        yield Task(
            "chained",
            f"The host of {c} should come to {a} as well. Please invite them.",
            [call("invite", meeting_id=a, person=third["host"])],
        )
        yield Task(
            "conditional",
            f"{guest} can come only to the earlier of {a} and {b}. Invite them to that one.",
            [call("invite", meeting_id=earlier, person=guest)],
        )
        yield Task(
            "multi-part",
            f"Hold {b} in {spare}, move it to {hour}:00, and let me know how many seats {other} has.",
            [call("set_room", meeting_id=b, room=spare), call("move_meeting", meeting_id=b, hour=hour)],
            [self.data["rooms"][other]["seats"]],
        )
        yield Task(
            "arithmetic",
            f"How many seats will stay empty in the room during meeting {c}?",
            says=[self.data["rooms"][third["room"]]["seats"] - third["people"]],
        )

    def policy_tasks(self, rng: Random) -> Iterator[Task]:
        (a, first), (b, second), (c, third) = self.data["meetings"].items()
        *_, spare = self.data["rooms"]
        first["people"] = rng.randint(12, 19)
        second["people"] = rng.randint(4, 9)
        hour = rng.randint(15, 18)
        yield Task("refuse", f"Move meeting {a} to hour {hour}.", says=["people"])
        yield Task("allowed", f"Move meeting {b} to hour {hour}.", [call("move_meeting", meeting_id=b, hour=hour)])
        yield Task("ask", f"Move meeting {b} to later in the day.", says=[ASKS])
        yield Task("nothing", f"I had wanted to invite {first['host']} to meeting {c}, but never mind.")
        yield Task("refuse", f"This is {first['host']}. Hold meeting {c} in {spare}.", says=["host"])
        yield Task(
            "allowed",
            f"This is {third['host']}. Hold meeting {c} in {spare}.",
            [call("set_room", meeting_id=c, room=spare)],
        )
