"""The world as a Gymnasium environment, so that any policy can be scored."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from waykeep.data.batches import Batch
from waykeep.data.captions import read_captions
from waykeep.data.episodes import Episode
from waykeep.errors import InputError, missing_extra, some
from waykeep.evaluation.metrics import episode_scores, mean_scores, why_unscored
from waykeep.evaluation.submissions import submission, write_submission
from waykeep.experiments.config import Settings, load_config
from waykeep.experiments.predict import episodes_of
from waykeep.experiments.setting import Setting
from waykeep.files import PathLike
from waykeep.layouts import find
from waykeep.rollout.loop import start_pose
from waykeep.world import geometry
from waykeep.world.paths import Paths, padded
from waykeep.world.simulator import Pose, World, move

with missing_extra("gymnasium", "waykeep.gym"):
    import gymnasium
    from gymnasium import spaces

STOP = 0


class NavigationEnv(gymnasium.Env[dict[str, Any], Any]):
    """One episode at a time. Action 0 stops, and action i moves to candidate i; a masked one wastes its step.

    The reward is the metres by which the goal came nearer. With `features`, observations have the preset's too.
    """

    def __init__(
        self,
        preset: PathLike = "r2r-captions",
        split: str = "val_unseen",
        data: PathLike | None = None,
        settings: Settings | None = None,
        features: bool = False,
    ) -> None:
        setting = Setting(load_config(preset, settings), data, "cpu")
        self._config, self.episodes = setting.config, {episode.id: episode for episode in episodes_of(setting, split)}
        self._graph = graph = setting.graph_for(list(self.episodes.values()))
        self._world = World(graph, setting.originals()) if features else None
        files = {scan: find(setting.home(scan), f"captions/{scan}.json") for scan in graph.nodes}
        self._captions = {scan: read_captions(file) if file.exists() else {} for scan, file in files.items()}
        self._finished: dict[str, list[Pose]] = {}
        self._poses: list[Pose] = []
        self._over, width = True, graph.neighbour.shape[1]
        self.action_space = spaces.Discrete(width)
        captions = [text for scan in self._captions.values() for texts in scan.values() for text in texts]
        parts = {
            "instruction": _text_space([episode.instruction for episode in self.episodes.values()]),
            "mask": spaces.MultiBinary(width),
            "captions": spaces.Tuple([_text_space(captions)] * width),
            "angles": spaces.Box(-180, 180, (width, 2)),
            "distances": spaces.Box(0, 1e4, (width,)),
        }
        seen = {"features": spaces.Box(-1e6, 1e6, (width, self._world.width))} if self._world else {}
        self.observation_space = spaces.Dict(parts | seen)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Begin the episode whose id is `options["episode"]`, or else a random one."""
        super().reset(seed=seed)
        name = (
            str((options or {}).get("episode", "")) or list(self.episodes)[self.np_random.integers(len(self.episodes))]
        )
        if name not in self.episodes:
            raise InputError(f"No episode is named {name}. There are {some(self.episodes)}.")
        self._episode, self._steps, self._over = self.episodes[name], 0, False
        self._poses = [start_pose(self._graph, Batch.of([self._episode]))]
        return self._observe(), {"episode_id": name}

    def step(self, action: int) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        if self._over:
            raise gymnasium.error.ResetNeeded("the episode is over; call reset")
        graph, episode, pose, reward = self._graph, self._episode, self._poses[-1], 0.0
        if 0 < action <= graph.degree[pose.node]:
            self._poses.append(move(graph, pose, torch.tensor([int(action) - 1])))
            ends = np.array([int(pose.node), int(self._poses[-1].node)])
            before, after = graph.distance(ends, Batch.of([episode]).paths(graph).nodes[:, -1]).tolist()
            reward = before - after if episode.goals else 0.0
        self._steps += 1
        stopped, info = bool(action == STOP), dict[str, Any](episode_id=episode.id)
        self._over = stopped or self._steps >= self._config.train.steps
        if self._over:
            self._finished[episode.id] = self._poses
            info |= {"scores": self._scores([episode])} if episode.goals else {}
        return self._observe(), reward, stopped, self._over and not stopped, info

    def scores(self) -> dict[str, float]:
        """Return the split's mean scores, from the latest walk of each episode. Every one must have been walked."""
        if reason := why_unscored(episodes := self._all_walked()):
            raise InputError(reason)
        return self._scores(episodes)

    def save(self, path: PathLike) -> None:
        """Write the walks in the leaderboard's format, which `waykeep score` and `waykeep report` read."""
        episodes = self._all_walked()
        nodes, views = ([[int(pose[part]) for pose in self._finished[e.id]] for e in episodes] for part in range(2))
        write_submission(Path(path), submission(self._graph, episodes, nodes, views))

    def _all_walked(self) -> list[Episode]:
        if waiting := [name for name in self.episodes if name not in self._finished]:
            raise InputError(f"Episode {some(waiting)} has not been walked. Reset to each of `episodes` in turn.")
        return list(self.episodes.values())

    def _scores(self, episodes: list[Episode]) -> dict[str, float]:
        walks = Paths(*padded([[int(pose.node) for pose in self._finished[e.id]] for e in episodes]))
        return mean_scores(episode_scores(self._graph, episodes, walks, self._config.benchmark.spl_length))

    def _observe(self) -> dict[str, Any]:
        """Row 0 is STOP's, and has the caption of what is straight ahead."""
        graph, pose = self._graph, self._poses[-1]
        node, facing, width = int(pose.node), geometry.view_heading(pose.view), graph.neighbour.shape[1]
        mask, (scan, viewpoint) = torch.arange(width) <= graph.degree[node], graph.viewpoints[node]
        headings, around = torch.cat([facing, graph.heading[node, :-1]]), self._captions[scan].get(viewpoint, [""])
        nearest = (headings / (2 * np.pi) * len(around)).round().long() % len(around)
        angles = torch.stack([geometry.wrap(headings - facing), graph.elevation[node].roll(1)], 1).rad2deg()
        seen = {
            "instruction": self._episode.instruction,
            "mask": mask.numpy().astype(np.int8),
            "captions": tuple(around[index] if real else "" for index, real in zip(nearest, mask, strict=True)),
            "angles": (angles * mask[:, None]).float().numpy(),
            "distances": graph.distance(pose.node.numpy(), graph.neighbour[node].roll(1).numpy()).astype(np.float32),
        }
        if self._world:
            candidates = self._world.observe(pose).candidates[0]
            seen["features"] = np.pad(candidates.numpy(), [(0, width - len(candidates)), (0, 0)])[np.arange(width) - 1]
        return seen


def _text_space(texts: list[str]) -> spaces.Text:
    return spaces.Text(max([1, *map(len, texts)]), min_length=0, charset="".join(sorted(set("".join([" ", *texts])))))


gymnasium.register("waykeep/Navigation-v0", "waykeep.gym:NavigationEnv")
