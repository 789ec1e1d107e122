"""Writes a year of invented, untidy sales figures for graphs/analyst.yaml, and prints the right totals.

python stores/sales.py FOLDER
"""

import csv
import sys
from collections import Counter
from pathlib import Path
from random import Random

PRICES = {"desk lamp": 40, "floor lamp": 95, "pendant": 70, "bulb pack": 12, "lantern": 28}
COLUMNS = ["order", "date", "product", "quantity", "unit_price", "status"]
EUROS_TO_A_POUND = 1.2
KRONER_TO_A_EURO = 11
TEXTS = {
    "TASK.md": """Close the year's books. data/ has five shops' exports, and notes/ says what is odd in each.

1. Write each shop's valid orders to out/SHOP.csv, with the columns order, date (YYYY-MM-DD), product and euros.
2. Write out/by_month.csv and out/by_product.csv, with the euros of all shops together.
3. Write each shop's rows that you left out to out/SHOP_left_out.csv, with one reason for each.
4. Write out/report.md: each shop's total, the best month and product, and how many rows you left out, by reason.
""",
    "notes/finance.md": (
        f"Revenue is quantity times unit price. Cancelled orders do not count.\nA pound is {EUROS_TO_A_POUND} euros.\n"
    ),
    "notes/berlin.md": "The export ran twice on some nights, so an order may be there twice.\n",
    "notes/leeds.md": "Prices are in pounds, and dates are day/month/year.\n",
    "notes/madrid.md": "The status `anulado` is our word for cancelled. A negative quantity is a return, and counts.\n",
    "notes/oslo.md": f"Prices are in kroner, at {KRONER_TO_A_EURO} to the euro. Orders from 2024 do not count.\n",
    "notes/porto.md": "Prices are in cents. Orders whose number begins with T were made to test the till.\n",
}


def invent_orders(shop: str, rng: Random, totals: Counter[str]) -> list[list[object]]:
    """Returns the rows of a shop's export, and adds its valid orders to the totals."""
    rows: list[list[object]] = []
    for number in range(400):
        product = rng.choice(list(PRICES))
        quantity = rng.randint(1, 5)
        month = rng.randint(1, 12)
        day = rng.randint(1, 28)
        status = "cancelled" if rng.random() < 0.07 else "paid"
        is_test = shop == "porto" and rng.random() < 0.05
        year = 2024 if shop == "oslo" and rng.random() < 0.05 else 2025
        if shop == "madrid" and rng.random() < 0.05:
            quantity = -quantity
        if status == "paid" and year == 2025 and not is_test:
            totals[shop] += quantity * PRICES[product] * (EUROS_TO_A_POUND if shop == "leeds" else 1)
        if shop == "madrid" and status == "cancelled":
            status = "anulado"
        order = f"{'T' if is_test else shop[0].upper()}{1000 + number}"
        date = f"{day:02}/{month:02}/{year}" if shop == "leeds" else f"{year}-{month:02}-{day:02}"
        price = PRICES[product] * {"porto": 100, "oslo": KRONER_TO_A_EURO}.get(shop, 1)
        written = product.title() if rng.random() < 0.1 else product
        rows.append([order, date, written, quantity, price, status])
        if shop == "berlin" and rng.random() < 0.06:
            rows.append(rows[-1])
    return rows


def main() -> None:
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Name a folder that does not exist yet: python stores/sales.py FOLDER")
    folder = Path(sys.argv[1])
    (folder / "data").mkdir(parents=True)
    (folder / "notes").mkdir()
    for path, text in TEXTS.items():
        (folder / path).write_text(text, encoding="utf-8")
    rng = Random(0)
    totals: Counter[str] = Counter()
    for shop in ("berlin", "leeds", "madrid", "oslo", "porto"):
        with (folder / "data" / f"{shop}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([COLUMNS, *invent_orders(shop, rng, totals)])
        print(f"{shop}: {totals[shop]:,.2f} euros")


if __name__ == "__main__":
    main()
