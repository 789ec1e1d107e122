from collections.abc import Iterator
from random import Random
from typing import Any

from cogloom.bench.tasks.world import ASKS, PEOPLE, Row, Task, World, call, draw_ids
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
        """Invents two customers. Each has two orders that are pending and one that is delivered."""
        customers = rng.sample(PEOPLE, 2)
        items = rng.sample(_ITEMS, 6)
        cities = rng.sample(_CITIES, 6)
        orders = {
            order: {
                "customer": customers[at // 3],
                "item": items[at],
                "quantity": rng.randint(2, 4),
                "unit_price": rng.randint(11, 49),
                "status": "delivered" if at % 3 == 2 else "pending",
                "city": cities[at],
            }
            for at, order in enumerate(draw_ids(rng, "W", 6))
        }
        return {"orders": orders}

    def list_orders(self, customer: str) -> list[Row]:
        """List a customer's orders, by the customer's name."""
        return [
            {"order_id": name, "item": order["item"]}
            for name, order in sorted(self.data["orders"].items())
            if order["customer"].casefold() == customer.casefold()
        ]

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
        either = rng.choice([first, delivered])
        amount = rng.randint(3, 9)
        cities_in_use = [order["city"] for order in orders.values()]
        city = rng.choice([name for name in _CITIES if name not in cities_in_use])
        cost = {name: order["quantity"] * order["unit_price"] for name, order in orders.items()}
        bound = orders[first]["unit_price"] + rng.choice([-6, 6])
        if either == first:
            cancel_or_refund = call("cancel_order", order_id=first)
        else:
            cancel_or_refund = call("refund_order", order_id=delivered, amount=amount)
        if orders[first]["unit_price"] > bound:
            cancel_or_send = call("cancel_order", order_id=first)
        else:
            cancel_or_send = call("set_city", order_id=first, city=city)
        yield Task(
            "chained",
            f"{orders[first]['customer']} no longer wants the {orders[first]['item']}. Please cancel that order.",
            [call("cancel_order", order_id=first)],
        )
        yield Task(
            "conditional",
            f"If order {either} is still pending, cancel it. If it has been delivered, refund {amount} dollars on it.",
            [cancel_or_refund],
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
            [cancel_or_send],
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
        small = rng.randint(5, 19)
        large = rng.randint(21, 22)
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
