import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import segdata
from segdata.builders.crack_drawing import draw_crack
from tests.conftest import ROOT
from tests.making import image_bytes, write_tree

torch = pytest.importorskip("torch")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::segdata.SegdataWarning")
def test_the_example_scores_its_logits_as_torch_would_and_makes_a_table(monkeypatch, capsys):
    from safetensors.torch import save_file

    example = runpy.run_path(str(ROOT / "examples/few_shot_resnet.py"))
    torch.manual_seed(0)
    save_file(example["Backbone"]().state_dict(), "random.safetensors")
    for number in range(10):
        photo, mask = draw_crack(number, 96)
        split = "train" if number < 7 else "val"
        files = {f"image/{number}.png": image_bytes(photo), f"mask/{number}.png": image_bytes(mask)}
        write_tree(Path("source", split), files)
    monkeypatch.setattr(sys, "argv", ["", "--source", "source", "--weights", "random.safetensors", "--seeds", "2"])
    example["main"]()
    assert "| ResNet-18 prototypes " in capsys.readouterr().out
    assert r"\multicolumn{2}{c}{5-shot}" in Path("few_shot_results/table.tex").read_text("utf-8")

    model, ious = example["PrototypeModel"]("random.safetensors"), []
    for batch in torch.utils.data.DataLoader(segdata.EpisodeSampler("lcsd", shots=1, num_seeds=2)):
        guess = torch.nn.functional.interpolate(model(batch), (96, 96), mode="bilinear")[:, 0] >= 0
        ious.append(float((guess & (batch.query.mask == 1)).sum() / (guess | (batch.query.mask == 1)).sum()))
    one_shot = segdata.table("few_shot_results/resnet18.json", columns="miou")["cells"][0]
    assert one_shot["value"] == pytest.approx(np.mean(ious), abs=1e-3) and one_shot["value"] > 0
