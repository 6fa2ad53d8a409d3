"""The catalogue. Each finite family is one function that returns a `Model`.

An env's spec names its family as "committed_gym.envs:Corridor", wherever the code is kept.
"""

import pkgutil
from typing import Any

import gymnasium as gym

from committed_gym.registration import NAMESPACE, register_model

#: Each finite family, and its function within this package.
FAMILIES = {
    "Corridor": "corridors:corridor",
    "TwoEntranceCorridor": "corridors:two_entrance_corridor",
    "Fig2Gadget": "gadgets:fig2_gadget",
    "Fig4Gadget": "gadgets:fig4_gadget",
    "Fig6Gadget": "gadgets:fig6_gadget",
    "ShortCorridor": "short_corridor:short_corridor",
    "Maze": "maze:maze",
    "SuttonMaze": "maze:sutton_maze",
    "CheeseMaze": "maze:cheese_maze",
    "FourByThree": "four_by_three:four_by_three",
    "Lake": "lake:lake",
    "Garnet": "garnet:garnet",
    "TMaze": "tmaze:tmaze",
    "MemoryTMaze": "tmaze:memory_tmaze",
    "ActiveTMaze": "active_tmaze:active_tmaze",
    "KeyDoor": "key_door:key_door",
    "MemoryChain": "memory_chain:memory_chain",
    "Umbrella": "umbrella:umbrella",
    "RepeatFirst": "repeat_first:repeat_first",
    "RepeatPrevious": "repeat_previous:repeat_previous",
    "Autoencode": "autoencode:autoencode",
    "Concentration": "concentration:concentration",
    "CountRecall": "count_recall:count_recall",
    "HigherLower": "higher_lower:higher_lower",
    "LoadUnload": "load_unload:load_unload",
    "ParityCheck": "parity_check:parity_check",
    "CompassWorld": "compass_world:compass_world",
    "Hallway": "hallway:hallway",
    "Tiger": "tiger:tiger",
    "HeavenHell": "heaven_hell:heaven_hell",
    "RockSample": "rock_sample:rock_sample",
    "Battleship": "battleship:battleship",
    "Bandit": "bandit:bandit",
    "Shuttle": "shuttle:shuttle",
    "PartPainting": "part_painting:part_painting",
    "MachineRepair": "machine_repair:machine_repair",
    "PomdpFile": "pomdp_file:pomdp_file",
}
#: The envs that have no model.
CONTROL = {
    "PositionOnlyCartPole": "control:PositionOnlyCartPole",
    "PositionOnlyMountainCar": "control:PositionOnlyMountainCar",
}


def register_catalog() -> None:
    """Register this package's ids."""
    for name in FAMILIES:
        register_model(f"{NAMESPACE}/{name}-v0", f"{__name__}:{name}")
    for name in CONTROL:
        gym.register(f"{NAMESPACE}/{name}-v0", f"{__name__}:{name}")


def __getattr__(name: str) -> Any:
    """A family's code loads when it is first made."""
    if (place := FAMILIES.get(name) or CONTROL.get(name)) is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{place}")
