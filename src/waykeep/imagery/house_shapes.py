"""What generated furniture and fittings are made of: boxes, each with a material.

A part is "material left right back front bottom top". Furniture fills the unit cube, with its back to the wall.
Fittings are in metres from a point at the foot of a wall. `own` is the piece's named colour.
"""

from typing import NamedTuple


class Part(NamedTuple):
    material: str
    low: tuple[float, ...]  # across, out from the wall, up
    high: tuple[float, ...]


def _parts(text: str) -> list[Part]:
    rows = [(material, [*map(float, numbers)]) for material, *numbers in map(str.split, text.split(","))]
    return [Part(material, tuple(numbers[::2]), tuple(numbers[1::2])) for material, numbers in rows]


def _legs(material: str, top: float, thick: float = 0.1) -> str:
    return ",".join(
        f"{material} {x} {x + thick} {y} {y + thick} 0 {top}" for x in (0, 1 - thick) for y in (0, 1 - thick)
    )


_ARMS = "own 0 1 0 .25 0 1, own 0 .14 .25 1 0 .7, own .86 1 .25 1 0 .7, own .14 .86 .25 .95 .05 .4"
_FURNITURE = {
    "armchair": f"{_ARMS}, cloth .16 .84 .25 1 .4 .52",
    "bathtub": "own 0 1 0 .12 0 1, own 0 1 .88 1 0 1, own 0 .06 .12 .88 0 1, own .94 1 .12 .88 0 1,"
    "water .06 .94 .12 .88 0 .75, metal .07 .1 .45 .55 .7 1.4, metal .07 .2 .45 .55 1.35 1.42",
    "bed": "wood 0 1 0 1 0 .4, wood 0 .05 0 1 .4 1.7, china .05 .98 .02 .98 .4 .8, own .32 .99 0 1 .42 .88,"
    "china .07 .26 .08 .46 .8 1.05, china .07 .26 .54 .92 .8 1.05",
    "bench": f"own 0 1 0 1 .75 1, {_legs('dark', 0.75, 0.08)}",
    "bookcase": "own 0 .06 0 1 0 1, own .94 1 0 1 0 1, books .06 .94 0 .8 0 .98,"
    + ",".join(f"own .06 .94 0 1 {z / 5.1} {z / 5.1 + 0.03}" for z in range(6)),
    "cabinet": "dark .01 .99 0 .93 0 .99, own 0 1 0 .92 .03 1, own .02 .49 .9 .97 .05 .98, own .51 .98 .9 .97 .05 .98,"
    "metal .42 .45 .97 1 .45 .6, metal .55 .58 .97 1 .45 .6",
    "chair": f"own 0 1 0 1 .45 .53, own 0 1 0 .1 .65 1, own 0 .1 0 .1 .5 .7, own .9 1 0 .1 .5 .7, {_legs('own', 0.45)}",
    "counter": "own 0 1 0 .92 0 .93, stone 0 1 0 1 .93 1, dark .55 .95 .15 .85 1 1.02, dark .57 .93 .92 .94 .2 .7,"
    "metal .1 .45 .92 .97 .78 .81",
    "desk": "own 0 1 0 1 .92 1, own 0 .05 0 1 0 .92, own .68 1 0 1 0 .92, dark .25 .7 .2 .26 1.15 1.6,"
    "screen .27 .68 .26 .27 1.18 1.57, dark .45 .5 .2 .26 1 1.2, china .3 .62 .55 .78 1 1.02",
    "dresser": "own 0 1 0 .92 0 1,"
    + ",".join(
        f"own .04 .96 .9 .97 {z} {z + 0.26}, metal .4 .6 .97 1 {z + 0.11} {z + 0.15}" for z in (0.06, 0.37, 0.68)
    ),
    "fireplace": "own 0 .2 0 .9 0 .9, own .8 1 0 .9 0 .9, own .2 .8 0 .9 .65 .9, wood 0 1 0 1 .9 1,"
    "dark .2 .8 0 .3 0 .65, fire .32 .68 .3 .6 0 .35",
    "fridge": "dark .02 .98 0 .9 0 .98, own 0 1 0 .94 .02 .63, own 0 1 0 .94 .645 1, metal .08 .14 .94 1 .35 .6,"
    "metal .08 .14 .94 1 .68 .85",
    "lamp": "own .15 .85 .15 .85 0 .03, own .45 .55 .45 .55 0 .8, own 0 1 0 1 .78 .94, glow .15 .85 .15 .85 .75 1",
    "plant": "own .15 .85 .15 .85 0 .3, wood .45 .55 .45 .55 .3 .6, leaves 0 1 .1 .9 .5 .75, leaves .2 .8 0 1 .6 .88,"
    "leaves .3 .7 .3 .7 .85 1",
    "shower": "china 0 1 0 1 0 .05, own 0 1 0 .05 0 1, own 0 .05 0 1 0 1, own .95 1 0 1 0 1, metal 0 1 .96 1 .97 1,"
    "metal .48 .52 .05 .1 .45 .92, metal .38 .62 .05 .45 .9 .92",
    "sink": "own .1 .9 0 .85 0 .82, china 0 1 0 1 .82 1, water .15 .85 .25 .88 .9 1.005, metal .46 .54 .05 .14 1 1.25,"
    "metal .46 .54 .05 .45 1.2 1.25",
    "sofa": f"{_ARMS}, own .15 .49 .25 1 .4 .55, own .51 .85 .25 1 .4 .55, cloth .17 .38 .25 .42 .55 .92",
    "stool": f"own 0 1 0 1 .85 1, {_legs('own', 0.85, 0.14)}",
    "table": f"own 0 1 0 1 .92 1, {_legs('own', 0.92, 0.07)}, china .12 .32 .35 .65 1 1.02, china .68 .88 .35 .65 1 1.02",
    "television": "own 0 1 0 1 0 .38, dark .45 .55 .4 .6 .38 .5, dark .03 .97 .4 .6 .46 1, screen .06 .94 .6 .62 .49 .97",
    "toilet": "own 0 1 0 .3 .45 1, own .2 .8 .1 .85 0 .4, own .05 .95 .3 1 .36 .52, water .25 .75 .42 .88 .5 .525",
    "treadmill": "own 0 1 0 1 0 .1, dark .1 1 .12 .88 .1 .12, own .02 .08 0 .1 0 .9, own .02 .08 .9 1 0 .9,"
    "own 0 .14 0 1 .85 1, metal .1 .45 0 .07 .72 .76, metal .1 .45 .93 1 .72 .76",
    "washer": "own 0 1 0 .95 0 1, metal .18 .82 .95 .98 .22 .68, water .27 .73 .98 1 .29 .61, dark .1 .9 .95 .97 .82 .93",
}
# For each kind of room: its floor, its walls, and the class and parts of what hangs on them.
_FINISHES = {
    "bathroom": (
        "tiles",
        "tiles",
        {"mirror": "metal -.3 .3 0 .03 1.3 2.1, glass -.26 .26 .03 .04 1.34 2.06"}
        | {"towel": "metal -.35 .35 .04 .07 1.12 1.15, cloth -.25 .25 .02 .09 .5 1.17"},
    ),
    "bedroom": (
        "carpet",
        "wallpaper",
        {"window": "china -.3 .3 0 .03 .9 2.1, sky -.26 .26 .03 .04 .95 2.05"}
        | {"curtain": "drape -.48 -.18 0 .1 .3 2.3, drape .18 .48 0 .1 .3 2.3"},
    ),
    "dining room": (
        "planks",
        "paint",
        {"board_panel": "wood -.5 .5 0 .04 0 1"} | {"lighting": "metal -.03 .03 0 .1 1.5 1.8, glow -.1 .1 .05 .2 1.75 2"},
    ),
    "gym": (
        "rubber",
        "paint",
        {"gym_equipment": ",".join(["wood -.45 -.38 0 .12 0 2.3, wood .38 .45 0 .12 0 2.3", *(
            f"wood -.4 .4 .05 .1 {z / 4} {z / 4 + 0.06}" for z in range(1, 10)
        )])},
    ),
    "hall": (
        "slabs",
        "paint",
        {"clothes": "wood -.45 .45 0 .05 1.7 1.8, cloth -.4 -.08 0 .15 .75 1.72, dark .05 .38 0 .15 .9 1.72"},
    ),
    "kitchen": (
        "chequer",
        "paint",
        {"cabinet": "units -.5 .5 0 .33 1.5 2.25, units -.5 .5 0 .5 0 .85"} | {"counter": "stone -.5 .5 0 .55 .85 .91"},
    ),
    "laundry": (
        "concrete",
        "bricks",
        {"shelving": "metal -.45 .45 0 .3 1.4 1.44, cloth -.35 -.05 .03 .27 1.44 1.7, china .1 .25 .05 .2 1.44 1.8"}
        | {"objects": "units -.25 .25 0 .4 0 .55"},
    ),
    "lounge": ("planks", "paint", {"picture": "wood -.48 .48 0 .04 1.1 2.05, painting -.42 .42 .04 .05 1.16 1.99"}),
    "office": (
        "carpet",
        "paint",
        {"shelving": ",".join(f"wood -.5 .5 0 .28 {z} {z + 0.04}, books -.45 .45 0 .22 {z + 0.04} {z + 0.33}"
            for z in (0.8, 1.25, 1.7))},
    ),
}  # fmt: skip

FURNITURE = {name: _parts(text) for name, text in _FURNITURE.items()}
FLOORS = {kind: finish[0] for kind, finish in _FINISHES.items()}
WALLS = {kind: finish[1] for kind, finish in _FINISHES.items()}
FITTINGS = {kind: {label: _parts(text) for label, text in finish[2].items()} for kind, finish in _FINISHES.items()}
