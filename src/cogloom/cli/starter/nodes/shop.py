"""A tool is a plain typed function. The model sees its docstring and its parameters."""

from dataclasses import dataclass

from cogloom import ToolError


@dataclass
class Stock:
    warehouse: str
    units: int


STOCK = {"aurora lamp": Stock("Heron", 14), "birch desk": Stock("Kestrel", 3), "cove chair": Stock("Kestrel", 0)}


def stock(product: str) -> Stock:
    """Says which warehouse stocks a product, and how many units it has."""
    for name, entry in STOCK.items():
        if name in product.lower():
            return entry
    raise ToolError(f"There is no such product. There are: {', '.join(STOCK)}")


def reserve(product: str, units: int) -> str:
    """Sets units of a product aside for the customer."""
    entry = stock(product)
    if not 0 < units <= entry.units:
        raise ToolError(f"There are {entry.units} units.")  # A ToolError says that nothing was changed.
    entry.units -= units
    return f"{units} units are reserved at {entry.warehouse}."
