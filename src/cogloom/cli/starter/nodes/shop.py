"""A tool is a plain typed function. The model sees its docstring and its parameters."""

STOCK = {
    "aurora lamp": {"warehouse": "Heron", "units": 14},
    "birch desk": {"warehouse": "Kestrel", "units": 3},
    "cove chair": {"warehouse": "Kestrel", "units": 0},
}


def stock(product: str) -> dict[str, str | int]:
    """Says which warehouse stocks a product, and how many units it has."""
    for name, entry in STOCK.items():
        if name in product.lower():
            return entry
    raise LookupError(f"no such product. There are: {', '.join(STOCK)}")
