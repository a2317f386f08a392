import json

import pytest

import waykeep
from waykeep.errors import InputError


def test_rows_come_as_json(command, houses):
    done = command(
        "bench",
        "--data",
        houses,
        "--json",
        "--set",
        "precision=fp32",
        "--only",
        "world",
        "--only",
        "score",
        "--only",
        "envdrop.eval",
    )
    rows = json.loads(done.stdout)
    assert list(rows) == ["world.load", "world.steps", "score", "envdrop.eval"]
    assert all(0 < row["fastest"] <= row["seconds"] <= row["slowest"] for row in rows.values())


def test_an_unknown_row_is_named():
    with pytest.raises(InputError, match="No bench row is named walk"):
        waykeep.bench(only=["walk"])
