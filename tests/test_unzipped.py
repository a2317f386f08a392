"""Checkpoints in the format from before torch 1.6."""

import os
import pickle
import random

import pytest
import torch
from torch import nn

from waykeep import InputError
from waykeep.unzipped import _DTYPES, is_unzipped, load_unzipped
from waykeep.weights import read_weights


def saved(path, checkpoint):
    torch.save(checkpoint, path, _use_new_zipfile_serialization=False)
    assert is_unzipped(path)
    return path


def test_every_kind_of_tensor_comes_back(tmp_path):
    base, layer = torch.randn(6, 8), nn.BatchNorm1d(3)
    checkpoint = {
        "types": [(5 * torch.rand(7)).to(dtype) for dtype in _DTYPES.values()],
        "views": (base, base.T, base[2:, 1::3], base[0, 0], torch.empty(0, 2)),
        "modèle": {"epoch": 3, "state_dict": layer.state_dict(), "weight": layer.weight},
    }
    torch.testing.assert_close(load_unzipped(saved(tmp_path / "old.pt", checkpoint)), checkpoint, rtol=0, atol=0)


@pytest.mark.skipif(torch.__version__ >= "2.16", reason="this torch cannot read the format safely")
def test_the_released_style_statistics_are_what_torch_reads(data):
    path = data / "style/checkpoint_embeddings.pth"
    torch.testing.assert_close(load_unzipped(path), torch.load(path, weights_only=True), rtol=0, atol=0)


def test_it_runs_no_code(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match="holds Python objects"):
        read_weights(saved(tmp_path / "old.pt", {"weight": torch.ones(2), "other": Maker()}))
    assert not (tmp_path / "made").exists()


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path = saved(tmp_path / "old.pt", nn.Linear(2, 2).state_dict())
    whole = path.read_bytes()
    for length in range(20, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"old\.pt: it is damaged"):
            read_weights(path)


def test_a_storage_with_no_values_is_refused(tmp_path):
    path = saved(tmp_path / "old.pt", {"weight": torch.ones(2)})
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.rindex(b"\x80\x02]")] + pickle.dumps([], protocol=2))
    with pytest.raises(pickle.UnpicklingError, match="no values"):
        load_unzipped(path)


def test_a_changed_byte_gives_weights_or_a_clear_error(tmp_path):
    path, chance, refused = saved(tmp_path / "old.pt", nn.Linear(2, 2).state_dict()), random.Random(0), 0
    whole = path.read_bytes()
    for place in range(20, len(whole)):
        path.write_bytes(whole[:place] + chance.randbytes(1) + whole[place + 1 :])
        try:
            read_weights(path)
        except InputError:
            refused += 1
    assert refused > len(whole) / 2
