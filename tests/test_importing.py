"""The importers' guards and partial starts. That names map to the right layers is shown against the oracle."""

import os

import msgspec
import pytest
import torch
import transformers
from makers import AGENTS, same_weights, small_agent

import waykeep
from waykeep.agents.catalogue import AgentConfig
from waykeep.agents.importing.checkpoints import load_checkpoint
from waykeep.agents.importing.names import rules_for
from waykeep.agents.importing.pretrained import from_pretraining, from_text_encoder
from waykeep.agents.layout import PackedLayout
from waykeep.errors import InputError
from waykeep.weights import their_name


def their_modules(agent):
    modules = {}
    for ours, tensor in agent.state_dict().items():
        if theirs := their_name(ours, rules_for(agent.config)):
            module, _, key = theirs.partition(".")
            modules.setdefault(module, {})[key] = tensor
    return modules


def save(path, modules, prefix=""):
    torch.save(
        {
            name: {"epoch": 1, "state_dict": {prefix + k: v for k, v in own.items()}, "optimizer": {}}
            for name, own in modules.items()
        },
        path,
    )
    return path


@pytest.mark.parametrize("name", [name for name in AGENTS if name != "scout"])  # which has no original
def test_sizes_are_read_from_the_file(name, episodes, tmp_path):
    agent = small_agent(name, episodes, 24)
    settings = {key: value for key, value in AGENTS[name].items() if key in ("text_mode", "heads")}
    imported = waykeep.import_checkpoint(
        save(tmp_path / "best", their_modules(agent), "module."), agent.tokenizer, **settings
    )
    assert same_weights(agent.state_dict(), imported.state_dict())
    assert imported.features == 24


def test_every_faulty_entry_is_listed(episodes, tmp_path):
    agent = small_agent("envdrop", episodes, 8)
    modules = their_modules(agent)
    del modules["decoder"]["lstm.bias_ih"], modules["encoder"]["encoder2decoder.bias"]
    modules["decoder"] |= {"surprise.weight": torch.ones(1), "attention_layer.linear_in.weight": torch.ones(3, 3)}
    for name, value in ("lstm.bias_hh", "nan"), ("lstm.weight_hh", "-inf"), ("lstm.weight_ih", "inf"):
        modules["decoder"][name].view(-1)[5] = float(value)
    with pytest.raises(InputError) as refusal:
        waykeep.import_checkpoint(save(tmp_path / "best", modules), agent.tokenizer)
    assert [line.strip() for line in str(refusal.value).splitlines()[1:]] == [
        "missing: encoder.encoder2decoder.bias",
        "missing: decoder.lstm.bias_ih",
        "extra: decoder.surprise.weight",
        "misshapen: decoder.attention_layer.linear_in.weight is [3, 3], not [32, 32]",
        "not finite: decoder.lstm.weight_ih",
        "not finite: decoder.lstm.weight_hh",
        "not finite: decoder.lstm.bias_hh",
    ]


def test_hamt_needs_its_text_mode(episodes, tmp_path):
    agent = small_agent("hamt-updated", episodes, 8)
    with pytest.raises(InputError, match="text_mode"):
        waykeep.import_checkpoint(save(tmp_path / "best", their_modules(agent)), agent.tokenizer)


def test_code_in_a_checkpoint_never_runs(episodes, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"encoder": MakesFolder()}, tmp_path / "best")
    with pytest.raises(InputError, match="could run code"):
        waykeep.import_checkpoint(tmp_path / "best", small_agent("envdrop", episodes, 8).tokenizer)
    assert not (tmp_path / "ran").exists()


def test_narrow_features_need_the_linear_map(episodes, tmp_path, capsys):
    agent = small_agent("oscar", episodes, 24)
    path = save(tmp_path / "best", their_modules(agent))
    assert load_checkpoint(path, agent.config, agent.tokenizer, 6).lift[0].weight.shape == (24, 6)
    assert "start at random: lift.0" in capsys.readouterr().err
    with pytest.raises(InputError, match="24 wide, and these are 6"):
        load_checkpoint(path, msgspec.structs.replace(agent.config, lift=0), agent.tokenizer, 6)


@pytest.mark.parametrize(
    ("name", "fresh"),
    [
        (
            "oscar",
            {"critic", "action", "action_norm", "candidate", "candidate_norm", "match_norm", "update", "update_norm"},
        ),
        ("prevalent", {"critic", "action", "action_norm", "match_norm", "update", "update_norm"}),
        ("hamt-static", {"critic"}),
    ],
)
def test_pre_training_files(name, fresh, episodes, tmp_path, capsys):
    source = small_agent(name, episodes, 24)
    for weight in source.parameters():
        torch.nn.init.normal_(weight)
    backbone = {
        key.removeprefix("vln_bert.").removeprefix("bert."): value
        for key, value in their_modules(source)["vln_bert"].items()
        if key.startswith("vln_bert.") and "state_" not in key and "vis_lang" not in key
    }
    flat = {key if key.startswith("next_action") else f"bert.{key}": value for key, value in backbone.items()}
    torch.save(
        flat | {"mlm_head.bias": torch.ones(3), "bert.vision_backbone.pos_embed": torch.ones(1, 2)},
        tmp_path / "step.pt",
    )
    started = from_pretraining(tmp_path / "step.pt", source.config, source.tokenizer, 24).state_dict()
    assert {
        key.partition(".")[0] for key, value in source.state_dict().items() if not torch.equal(value, started[key])
    } == fresh
    assert "not read: bert.vision_backbone, mlm_head" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["envdrop-bert", "oscar", "prevalent", "hamt-static"])
@pytest.mark.parametrize("family", ["Bert", "XLMRoberta"])
def test_a_text_encoder_gives_what_transformers_gives(name, family, episodes, tmp_path):
    sizes = {
        "hidden_size": 24,
        "num_attention_heads": 3,
        "num_hidden_layers": 2,
        "intermediate_size": 20,
        "vocab_size": 200,
    }
    sizes |= {"initializer_range": 0.3} | ({"type_vocab_size": 1, "layer_norm_eps": 1e-5} if family != "Bert" else {})
    theirs = getattr(transformers, f"{family}Model")(getattr(transformers, f"{family}Config")(**sizes)).eval()
    theirs.save_pretrained(tmp_path)
    config = msgspec.convert(AGENTS[name], AgentConfig)
    agent = from_text_encoder(str(tmp_path), config, small_agent(name, episodes, 8).tokenizer, 8).eval()
    ids, text = torch.randint(3, 200, (2, 9)), agent.reader.text if name == "envdrop-bert" else agent.text
    expected = theirs(ids, output_hidden_states=True).hidden_states[config.text_layers]
    torch.testing.assert_close(text(ids, PackedLayout(ids > 0)), expected.flatten(0, 1), atol=1e-5, rtol=0)
