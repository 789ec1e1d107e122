"""A plugin: a service holds the stock list, a recurring task reloads it, and a provider tells the agent."""

import csv
from pathlib import Path

from cogloom import Plugin, Provider

STOCK_FILE = Path(__file__).parent.parent / "stores" / "stock.csv"


class Stockroom:
    def start(self):
        self.reload()

    def reload(self):
        with STOCK_FILE.open(encoding="utf-8-sig", newline="") as file:
            self.lamps = list(csv.DictReader(file))

    def health(self):
        return bool(self.lamps)


def stock(state, ctx):
    lamps = ctx.agent.service("stockroom").lamps
    return [f"The {row['lamp']} lamp costs {row['price']} euros, and {row['left']} are in stock." for row in lamps]


def recount(task, agent):
    stockroom = agent.service("stockroom")
    stockroom.reload()
    low = [row["lamp"] for row in stockroom.lamps if int(row["left"]) < agent.setting("low_stock", 1)]
    if low:
        agent.emit("stock:low", lamps=low)
    return {"low": low}


plugin = Plugin(
    "stockroom",
    services={"stockroom": Stockroom},
    providers=[Provider("stock", stock, "Stock today")],
    workers={"recount": recount},
    tasks=[{"worker": "recount", "every": 60}],
)
