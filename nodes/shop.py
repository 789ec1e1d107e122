"""An invented shop's orders, with the tools of graphs/support.yaml, and the fixture and check of its suite."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import cache

from cogloom import Context, ToolError

ORDERS = [
    ("A7", "ana@example.com", "Halo lamp", 120, "delivered"),
    ("B2", "ben@example.com", "Ember lamp", 80, "delivered"),
    ("B9", "ben@example.com", "Aurora lamp", 210, "delivered"),
    ("C4", "chen@example.com", "Halo lamp", 120, "on its way"),
]


def new_shop() -> sqlite3.Connection:
    shop = sqlite3.connect(":memory:", check_same_thread=False)  # Each call of a tool has a thread of its own.
    shop.row_factory = sqlite3.Row
    shop.execute("CREATE TABLE orders (id PRIMARY KEY, email, item, euros, status)")
    shop.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?)", ORDERS)
    return shop


usual_shop = cache(new_shop)  # Outside an eval. It lasts as long as the process.


def find_orders(email: str, ctx: Context) -> list[dict]:
    """Lists a customer's orders, given their email address."""
    shop = usual_shop() if ctx.fixture is None else ctx.fixture
    rows = shop.execute("SELECT id, item, euros, status FROM orders WHERE email = ?", [email.strip().lower()])
    if not (found := list(map(dict, rows))):
        raise ValueError("No customer has that address. Ask the customer for theirs.")
    return found


def refund(order_id: str, ctx: Context) -> str:
    """Pays a delivered order back."""
    shop = usual_shop() if ctx.fixture is None else ctx.fixture
    query = "UPDATE orders SET status = 'refunded' WHERE id = ? AND status = 'delivered' RETURNING euros"
    if not (rows := shop.execute(query, [order_id.strip().upper()]).fetchall()):
        raise ToolError(f"There is no delivered order {order_id}, so nothing was refunded.")
    return f"Refunded {rows[0]['euros']} euros."


def fresh_shop() -> Iterator[sqlite3.Connection]:
    with closing(new_shop()) as shop:
        yield shop


def refunds(fixture: sqlite3.Connection, orders: list[str]) -> dict:
    """Whether just those orders were refunded."""
    made = [row["id"] for row in fixture.execute("SELECT id FROM orders WHERE status = 'refunded' ORDER BY id")]
    return {"score": made == sorted(orders), "reason": f"Refunded: {', '.join(made) or 'nothing'}."}
