"""Full-size checkpoints, rebuilt by the oracle's rule, against the original networks' outputs."""

import pytest
import torch
from fill_rule import noise, rebuild, released_vocabulary
from makers import read

import waykeep
from waykeep.data.batches import Batch
from waykeep.data.episodes import Episode
from waykeep.data.readers import read_episodes
from waykeep.data.tokenizers import TextConfig, Tokenizer
from waykeep.rollout.loop import rollout
from waykeep.world.features import FeatureStore, Panorama, write_variant
from waykeep.world.graph import Graph
from waykeep.world.simulator import World

BERT = "google-bert/bert-base-uncased"
CASES = {
    "envdrop": (None, {}),
    "vlnbert_oscar": (TextConfig(tokenizer=BERT), {}),
    "vlnbert_prevalent": (TextConfig(tokenizer=BERT), {}),
    "hamt_r2r": (TextConfig(tokenizer=BERT, length=60, cut="head"), {"text_mode": "updated"}),
    "hamt_ndh": (TextConfig(tokenizer=BERT, length=100, cut="tail"), {"text_mode": "static"}),
}
SHARING_WEIGHTS = [["envdrop"], ["vlnbert_oscar"], ["vlnbert_prevalent"], ["hamt_r2r", "hamt_ndh"]]


def compare(agent, world, golden, field, one_pass):
    cases = [case for case in golden["episodes"] if field in case]
    episodes = [
        Episode(c["instr_id"], "r2r", c["scan"], c["instruction"], c["heading"], tuple(c["path"]), (), "")
        for c in cases
    ]
    with torch.no_grad():
        walked = rollout(agent, world, Batch.of(episodes), "teacher", one_pass=one_pass)
        values = agent.value(walked.states)
    assert cases
    for row, case in enumerate(cases):
        assert agent.tokenizer.encode(case["instruction"]) == case["token_ids"]
        assert walked.live[row].sum() == len(case[field])
        for step, expected in enumerate(case[field]):
            neighbours = world.graph.neighbour[walked.nodes[row, step], : len(expected["logits"])].tolist()
            logits = [
                *(expected["logits"][world.graph.viewpoints[node][1]] for node in neighbours),
                expected["stop_logit"],
            ]
            assert walked.logits[row, step, : len(logits)].tolist() == pytest.approx(logits, abs=1e-4, rel=0)
            assert values[row, step].item() == pytest.approx(expected["value"], abs=1e-4, rel=0)


@pytest.mark.parametrize("names", SHARING_WEIGHTS, ids=" and ".join)
def test_original_logits_and_values(names, data, oracle, tmp_path):
    goldens = {name: read(oracle / f"models/{name}.json.gz") for name in names}
    first, episodes = goldens[names[0]], [episode for golden in goldens.values() for episode in golden["episodes"]]
    graph, shape = Graph.load(data, [episode["scan"] for episode in episodes]), (36, first["feature_size"])
    write_variant(tmp_path, (Panorama("", *key, noise("_".join(key), shape)) for key in graph.viewpoints), "rule", {})
    world, checkpoint = World(graph, FeatureStore(tmp_path)), rebuild(first, tmp_path / "best_val_unseen")

    for name, golden in goldens.items():
        text, settings = CASES[name]
        text = text or released_vocabulary(golden, tmp_path / "train_vocab.txt")
        agent = waykeep.import_checkpoint(checkpoint, text, **settings)
        for one_pass in True, False:
            compare(agent, world, golden, "steps", one_pass)
        if name == "envdrop":
            clamping = waykeep.import_checkpoint(checkpoint, text, clamp_summary=True)
            compare(clamping, world, golden, "steps_when_padded", True)
    checkpoint.unlink()


def test_vocabulary_has_the_released_size(data):
    text = [episode.instruction for episode in read_episodes(data / "R2R/R2R_train.json")]
    tokenizer = Tokenizer.build(TextConfig(), text)
    assert tokenizer.size == 992
    assert ". ." in tokenizer.words
