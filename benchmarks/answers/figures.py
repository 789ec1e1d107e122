import random
from statistics import mean


def interval(values):
    """The mean, and its 95% bootstrap interval."""
    draw = random.Random(0)
    means = sorted(mean(draw.choices(values, k=len(values))) for _ in range(2000))
    return f"{mean(values):.2f} ({means[50]:.2f} to {means[1949]:.2f})"
