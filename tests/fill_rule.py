"""The oracle's rule, which makes every entry of a checkpoint from its name and shape."""

import zlib

import numpy as np
import torch

from waykeep.data.tokenizers import TextConfig, split_words

GAINS = {
    16: ("embedding.weight", "cls_token"),
    3: ("decoder.projection.weight",),
    2: (
        *("embeddings.weight", "weight_ih", "weight_ih_l0", "weight_ih_l0_reverse", "attention_layer.linear_in.weight"),
        *("state2value.3.weight", "weight_orig", "mlp_shared.0.weight"),
    ),
    1.75: ("query.weight", "key.weight"),
    1.4: (".conv.weight", "linear_out.weight"),
    0.25: ("output.dense.weight", "conv_img.weight"),
    0.125: ("att_layer.linear_in.weight",),
}


def noise(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)


def entry(name, shape, made):
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    z = noise(name, shape)
    if name.endswith("weight_v"):
        z = (made[name[:-1] + "u"].double() @ made[name[:-1] + "orig"].flatten(1).double()).numpy()
    if name.endswith(("weight_u", "weight_v")):
        z /= np.linalg.norm(z)
    elif name.endswith("running_var"):
        z = np.exp(0.2 * z)
    elif len(shape) >= 2:
        z *= next((gain for gain, endings in GAINS.items() if name.endswith(endings)), 1) / np.sqrt(np.prod(shape[1:]))
    else:
        z = 0.1 * z + (name.endswith("weight") or "fc_gamma" in name)
    return torch.from_numpy(z.astype(np.float32))


def filled(module, shapes, check):
    made = {}
    for key, shape in shapes.items():
        made[f"{module}.{key}"] = entry(f"{module}.{key}", shape, made)
    assert abs(sum(w.numpy().sum(dtype=np.float64) for w in made.values()) - check["sum"]) <= 1e-9 * check["abs_sum"]
    return dict(zip(shapes, made.values(), strict=True))


def rebuild(golden, path):
    saved = {}
    for module, layout in golden["checkpoint"].items():
        weights = filled(module, layout["state_dict"], golden["fill_check"][module])
        saved[module] = {"epoch": 1, "state_dict": weights, "optimizer": {"state": {}, "param_groups": []}}
    torch.save(saved, path)
    return path


def released_vocabulary(golden, path):
    """The released file is not here. Its lines that these episodes use follow from their token ids."""
    words = ["<PAD>", "<UNK>", "<EOS>", *(f"unused{index}" for index in range(3, 991))]
    for episode in golden["episodes"]:
        for token, word in zip(episode["token_ids"][1:-1], split_words(episode["instruction"]), strict=False):
            words[token] = word if token > 2 else words[token]
    path.write_text("\n".join(words) + "\n")
    return TextConfig(vocabulary=str(path))
