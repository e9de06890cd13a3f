from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from diverse_asg.models.backbone import Backbone
from diverse_asg.models.hub import WEIGHTS
from diverse_asg.runtime.tensor_files import FLOATS, row_reader

MAPS = Path("/proc/self/maps")


@pytest.mark.parametrize("dtype", FLOATS.values())
@pytest.mark.parametrize("rows", [[3], [4, 0, 4]])
def test_rows_are_those_of_the_whole_matrix(tmp_path, dtype, rows):
    table = torch.randn(5, 3).to(dtype)
    save_file({"before": torch.ones(7), "table": table}, tmp_path / WEIGHTS)
    found = row_reader(tmp_path / WEIGHTS, "table")(rows)
    assert found.dtype == dtype and torch.equal(found, table[rows])


@pytest.mark.skipif(not MAPS.exists(), reason="needs the list of mappings")
def test_published_weights_hold_no_mapping_of_their_file(tmp_path):
    save_file({"table": torch.eye(3)}, tmp_path / WEIGHTS)
    backbone = Backbone("own", tmp_path, "0")
    held = [backbone.tensor("table"), *backbone.tensors(bool).values()]
    read = row_reader(tmp_path / WEIGHTS, "table")
    held.append(read(range(3)))
    assert str(tmp_path) not in MAPS.read_text()
    assert [torch.equal(one, torch.eye(3)) for one in held] == [True] * 3
