"""The worlds that the tasks are set in, one a file."""

from cogloom.bench.tasks.world import World
from cogloom.bench.tasks.worlds.bank import Bank
from cogloom.bench.tasks.worlds.library import Library
from cogloom.bench.tasks.worlds.office import Office
from cogloom.bench.tasks.worlds.shop import Shop

_ALL: list[type[World]] = [Shop, Bank, Office, Library]
WORLDS = {world.name: world for world in _ALL}
