"""The kinds of agent, and the self-describing file that holds trained ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch

from waykeep.agents.adapters import add_adapters, bottleneck_of
from waykeep.agents.agent import Follower, FollowerConfig
from waykeep.agents.envdrop import EnvDrop, EnvDropConfig
from waykeep.agents.hamt import Hamt, HamtConfig
from waykeep.agents.scout import Scout
from waykeep.agents.vlnbert import VlnBert, VlnBertConfig
from waykeep.data.tokenizers import Tokenizer
from waykeep.errors import InputError
from waykeep.plugins import Catalogue
from waykeep.settings import convert
from waykeep.states import load_state, save_state

AgentConfig = EnvDropConfig | VlnBertConfig | HamtConfig
AGENTS = Catalogue[type[Follower]]("agent", {"envdrop": EnvDrop, "vlnbert": VlnBert, "hamt": Hamt, "scout": Scout})


def agent_config(table: dict[str, Any], source: object) -> Any:
    """Return an [agent] table as the config of its kind."""
    return convert(table, AGENTS.named(table.get("kind", "envdrop"), source).config_type, source, "agent")


def build_agent(config: FollowerConfig, tokenizer: Tokenizer, features: int) -> Follower:
    """Return an agent with random weights, for image features of this width."""
    return AGENTS[str(config.__struct_config__.tag)](config, tokenizer, features)


def save_agents(path: Path, agents: Sequence[Follower], scans: Sequence[str] = ()) -> None:
    """Save agents of one design (AdapterCL has one per domain), with the scans that they were trained in."""
    design = agents[0]
    state = {
        "config": msgspec.to_builtins(design.config),
        "tokenizer": msgspec.to_builtins(design.tokenizer),
        "features": design.features,
        "bottleneck": bottleneck_of(design),
        "scans": list(scans),
        "weights": [agent.state_dict() for agent in agents],
    }
    save_state(path, state)


def agent_like(path: Path) -> Follower:
    """Return an agent of the design in a file, with random weights and no adapters."""
    return _designed(load_state(path), path)


def _designed(state: dict[str, Any], path: Path) -> Follower:
    if "weights" not in state or "config" not in state:
        raise InputError(f"{path}: it holds no agent.")
    tokenizer = msgspec.convert(state["tokenizer"], Tokenizer)
    return build_agent(agent_config(state["config"], path), tokenizer, state["features"])


def load_agents(path: Path, device: torch.device | str = "cpu") -> list[Follower]:
    state = load_state(path)
    design = _designed(state, path)
    if state["bottleneck"]:
        add_adapters(design, state["bottleneck"])
    design.load_state_dict(state["weights"][0])
    design.to(device).eval()
    shared = {name for name, value in state["weights"][0].items() if all(w[name] is value for w in state["weights"])}
    return [
        design,
        *(design.with_weights({k: v for k, v in w.items() if k not in shared}) for w in state["weights"][1:]),
    ]
