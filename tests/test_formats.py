"""What the first format wrote opens whole, and a later format gets a clear message.

The fixtures are synthetic, and were written by the first release. Never write them again.
"""

import json
import shutil
from pathlib import Path

import pytest
from makers import read, same_weights
from safetensors.torch import save_file

import waykeep
from waykeep import InputError
from waykeep.agents.catalogue import load_agents
from waykeep.states import load_state


@pytest.fixture(autouse=True)
def fixtures(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "format1"))


def test_a_finished_run_and_its_store_open():
    written = read(Path("finished/results.json"))
    assert waykeep.run("stream.toml", "data", "finished").matrix == written["matrix"]
    assert waykeep.predict("finished", "val", "data") == read(Path("finished/predictions/val.json"))
    assert f"{written['average']['sr']:.1f}" in waykeep.report("finished").read_text()


def test_an_unfinished_run_carries_on_with_its_memory():
    before = load_state(Path("unfinished/checkpoint.safetensors"))
    waykeep.run("stream.toml", "data", "unfinished")
    after = load_state(Path("unfinished/checkpoint.safetensors"))
    assert after["method"]["memory"]["shelves"][0] == before["method"]["memory"]["shelves"][0][:2]
    assert [json.loads(line)["update"] for line in Path("unfinished/log.jsonl").read_text().splitlines()] == [
        *range(1, 7)
    ]
    assert not same_weights(
        load_agents(Path("unfinished/agent.safetensors"))[0].state_dict(), before["learner"]["agent"]
    )


@pytest.mark.parametrize(
    "name",
    ["finished/run.json", "finished/results.json", "data/store/original.json", "unfinished/checkpoint.safetensors"],
)
def test_a_later_format_asks_for_an_upgrade(name):
    file = Path(name)
    if file.suffix == ".json":
        file.write_text(json.dumps(read(file) | {"format": 99}))
    else:
        save_file({}, file, {"format": "99"})
    with pytest.raises(InputError, match=f"{file.name}: written in format 99.*Upgrade"):
        waykeep.run("stream.toml", "data", "unfinished" if "unfinished" in name else "finished")
