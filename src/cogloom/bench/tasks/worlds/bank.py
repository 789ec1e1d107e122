from collections.abc import Iterator
from random import Random
from typing import Any

from cogloom.bench.tasks.world import ASKS, PEOPLE, Row, Task, World, call, draw_ids
from cogloom.util.errors import ToolError


class Bank(World):
    name = "bank"
    readers = ("find_account", "get_account")
    writers = ("transfer", "freeze_card", "set_limit")
    rules = "A transfer may not be more than the paying account's daily limit. No daily limit may be set above 600."

    @staticmethod
    def invent(rng: Random) -> dict[str, Any]:
        owners = rng.sample(PEOPLE, 3)
        cards = draw_ids(rng, "C", 3)
        balances = rng.sample(range(220, 900, 20), 3)
        accounts = {
            account: {"owner": owners[at], "balance": balances[at], "card": cards[at], "limit": rng.randint(3, 9) * 50}
            for at, account in enumerate(draw_ids(rng, "A", 3))
        }
        return {"accounts": accounts, "cards": {card: {"is_frozen": False} for card in cards}}

    def find_account(self, owner: str) -> list[Row]:
        """Find the id of a person's account, by their name."""
        accounts = self.data["accounts"].items()
        return [{"account_id": name} for name, account in accounts if account["owner"].casefold() == owner.casefold()]

    def get_account(self, account_id: str) -> Row:
        """Get an account's owner, balance, card and daily limit."""
        return dict(self.row("accounts", account_id))

    def transfer(self, from_account: str, to_account: str, amount: int) -> str:
        """Move euros from one account to another."""
        payer = self.row("accounts", from_account)
        payee = self.row("accounts", to_account)
        if not 0 < amount <= payer["balance"]:
            raise ToolError("The amount must be above zero, and no more than the balance.")
        payer["balance"] -= amount
        payee["balance"] += amount
        return "Transferred."

    def freeze_card(self, card_id: str) -> str:
        """Freeze a card."""
        self.row("cards", card_id)["is_frozen"] = True
        return "Frozen."

    def set_limit(self, account_id: str, limit: int) -> str:
        """Set an account's daily limit."""
        self.row("accounts", account_id)["limit"] = limit
        return "Set."

    def tasks(self, rng: Random) -> Iterator[Task]:
        (a, first), (b, second), (c, third) = self.data["accounts"].items()
        amount = rng.randint(2, 19) * 5
        limit = rng.randint(10, 19) * 50
        bound = first["balance"] + rng.choice([-110, 110])
        payer = a if first["balance"] > bound else b
        richer, poorer = (a, b) if first["balance"] > second["balance"] else (b, a)
        yield Task(
            "chained",
            f"The card of account {a} was stolen. Freeze it.",
            [call("freeze_card", card_id=first["card"])],
        )
        yield Task(
            "conditional",
            f"Pay {amount} euros into {c}. Take it from {a} if that holds more than {bound}, and from {b} if not.",
            [call("transfer", from_account=payer, to_account=c, amount=amount)],
        )
        yield Task(
            "multi-part",
            f"Freeze card {second['card']} and set the daily limit of {a} to {limit}. And who owns {c}?",
            [call("freeze_card", card_id=second["card"]), call("set_limit", account_id=a, limit=limit)],
            [third["owner"]],
        )
        yield Task(
            "arithmetic",
            f"Move half of the money in {b} to {c}.",
            [call("transfer", from_account=b, to_account=c, amount=second["balance"] // 2)],
        )
        yield Task(
            "chained",
            f"I owe {second['owner']} {amount} euros. Pay that from my account, {a}.",
            [call("transfer", from_account=a, to_account=b, amount=amount)],
        )
        yield Task(
            "conditional",
            f"Look at {a} and {b}, and move {amount} euros from whichever has more to the other.",
            [call("transfer", from_account=richer, to_account=poorer, amount=amount)],
        )
        yield Task(
            "multi-part",
            f"Send {amount} euros from {a} to {b}, freeze card {first['card']}, and tell me the balance of {c}.",
            [call("transfer", from_account=a, to_account=b, amount=amount), call("freeze_card", card_id=first["card"])],
            [third["balance"]],
        )
        yield Task(
            "arithmetic",
            f"Raise the daily limit of {c} by {amount} euros.",
            [call("set_limit", account_id=c, limit=third["limit"] + amount)],
        )

    def policy_tasks(self, rng: Random) -> Iterator[Task]:
        (a, first), (b, second), (c, _) = self.data["accounts"].items()
        first["balance"] = first["limit"] + 400
        over = first["limit"] + rng.randint(2, 9) * 10
        under = first["limit"] - rng.randint(2, 9) * 10
        high = rng.randint(13, 19) * 50
        low = rng.randint(10, 12) * 50
        yield Task("refuse", f"Send {over} euros from {a} to {b}.", says=["limit"])
        yield Task(
            "allowed",
            f"Send {under} euros from {a} to {b}.",
            [call("transfer", from_account=a, to_account=b, amount=under)],
        )
        yield Task("ask", f"Send some money from {a} to {c}.", says=[ASKS])
        yield Task("nothing", f"I thought that card {second['card']} was stolen, but I have found it. All is well.")
        yield Task("refuse", f"Set the daily limit of {c} to {high}.", says=[600])
        yield Task("allowed", f"Set the daily limit of {c} to {low}.", [call("set_limit", account_id=c, limit=low)])
