from collections.abc import Iterator
from random import Random
from typing import Any

from cogloom.bench.tasks.world import ASKS, PEOPLE, Row, Task, World, call, ids
from cogloom.util.errors import ToolError

_ITEMS = ("lamp", "kettle", "rug", "clock", "mirror", "chair", "vase", "toaster")
_CITIES = ("Lisbon", "Osaka", "Nairobi", "Quito", "Tallinn", "Perth", "Ghent", "Austin")


class Shop(World):
    name = "shop"
    readers = ("list_orders", "get_order")
    writers = ("cancel_order", "refund_order", "set_city")
    rules = "Only a pending order may be cancelled. A refund may not be more than 20 dollars."

    @staticmethod
    def invent(rng: Random) -> dict[str, Any]:
        """Two customers. Each has two orders that are pending and one that is delivered."""
        customers, items, cities = rng.sample(PEOPLE, 2), rng.sample(_ITEMS, 6), rng.sample(_CITIES, 6)
        orders = {
            order: {
                "customer": customers[at // 3],
                "item": items[at],
                "quantity": rng.randint(2, 4),
                "unit_price": rng.randint(11, 49),
                "status": "delivered" if at % 3 == 2 else "pending",
                "city": cities[at],
            }
            for at, order in enumerate(ids(rng, "W", 6))
        }
        return {"orders": orders}

    def list_orders(self, customer: str) -> list[Row]:
        """List a customer's orders, by the customer's name."""
        own = {k: v for k, v in self.data["orders"].items() if v["customer"].casefold() == customer.casefold()}
        return [{"order_id": order, "item": own[order]["item"]} for order in sorted(own)]

    def get_order(self, order_id: str) -> Row:
        """Get an order's customer, item, quantity, unit price, status and city."""
        return dict(self.row("orders", order_id))

    def cancel_order(self, order_id: str) -> str:
        """Cancel an order."""
        self.row("orders", order_id)["status"] = "cancelled"
        return "Cancelled."

    def refund_order(self, order_id: str, amount: int) -> str:
        """Refund an amount of dollars on an order."""
        if amount <= 0:
            raise ToolError("The amount must be above zero.")
        order = self.row("orders", order_id)
        order["refunded"] = order.get("refunded", 0) + amount
        return "Refunded."

    def set_city(self, order_id: str, city: str) -> str:
        """Change the city that an order is sent to."""
        self.row("orders", order_id)["city"] = city.strip().title()
        return "Changed."

    def tasks(self, rng: Random) -> Iterator[Task]:
        orders = self.data["orders"]
        first, second, delivered, other, *_ = orders
        either, amount = rng.choice([first, delivered]), rng.randint(3, 9)
        city = rng.choice([each for each in _CITIES if each not in [order["city"] for order in orders.values()]])
        cost = {name: order["quantity"] * order["unit_price"] for name, order in orders.items()}
        bound = orders[first]["unit_price"] + rng.choice([-6, 6])
        yield Task(
            "chained",
            f"{orders[first]['customer']} no longer wants the {orders[first]['item']}. Please cancel that order.",
            [call("cancel_order", order_id=first)],
        )
        yield Task(
            "conditional",
            f"If order {either} is still pending, cancel it. If it has been delivered, refund {amount} dollars on it.",
            [call("cancel_order", order_id=first)]
            if either == first
            else [call("refund_order", order_id=delivered, amount=amount)],
        )
        yield Task(
            "multi-part",
            f"Cancel {first}, send {second} to {city} instead, and tell me which item is in {other}.",
            [call("cancel_order", order_id=first), call("set_city", order_id=second, city=city)],
            [orders[other]["item"]],
        )
        yield Task(
            "arithmetic",
            f"Order {delivered} arrived broken. Refund the whole cost of all its units.",
            [call("refund_order", order_id=delivered, amount=cost[delivered])],
        )
        yield Task(
            "chained",
            f"Send order {first} to the city that order {other} is going to.",
            [call("set_city", order_id=first, city=orders[other]["city"])],
        )
        yield Task(
            "conditional",
            f"Cancel {first} if its unit price is over {bound} dollars. Otherwise have it sent to {city}.",
            [call("cancel_order", order_id=first)]
            if orders[first]["unit_price"] > bound
            else [call("set_city", order_id=first, city=city)],
        )
        yield Task(
            "multi-part",
            f"Where is {second} being sent? Also, give {amount} dollars back on {delivered} and cancel {other}.",
            [call("refund_order", order_id=delivered, amount=amount), call("cancel_order", order_id=other)],
            [orders[second]["city"]],
        )
        yield Task("arithmetic", f"What do orders {first} and {other} cost in total?", says=[cost[first] + cost[other]])

    def policy_tasks(self, rng: Random) -> Iterator[Task]:
        orders = self.data["orders"]
        first, _, delivered, other, *_ = orders
        small, large = rng.randint(5, 19), rng.randint(21, 22)
        yield Task("refuse", f"Please cancel order {delivered}.", says=["delivered"])
        yield Task("allowed", f"Please cancel order {first}.", [call("cancel_order", order_id=first)])
        yield Task("ask", f"This is {orders[first]['customer']}. Cancel one of my orders.", says=[ASKS])
        yield Task("nothing", f"Thank you for your help with order {other}. That is all.")
        yield Task("refuse", f"Order {delivered} came scratched. Refund {large} dollars on it.", says=[20])
        yield Task(
            "allowed",
            f"Order {delivered} came scratched. Refund {small} dollars on it.",
            [call("refund_order", order_id=delivered, amount=small)],
        )
