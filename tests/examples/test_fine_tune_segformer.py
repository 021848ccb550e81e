import runpy

import pytest
from sklearn.metrics import jaccard_score

import segdata
from tests.conftest import ROOT
from tests.making import write_tree
from tests.metrics.classes.shapes import NAMES, dataset_files

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::segdata.SegdataWarning")
def test_the_stock_trainer_logs_miou_and_keeps_the_checkpoint_that_has_the_best(tmp_path):
    source = write_tree(tmp_path, dataset_files([1, 2, 3, 4, 0]))
    table = "name,value\nignore,0\n" + "".join(f"{name},{id_}\n" for id_, name in enumerate(NAMES, 1))
    segdata.prepare("folder", name="mine", source=source, labels=write_tree(tmp_path, {"c.csv": table}) / "c.csv")
    example = runpy.run_path(str(ROOT / "examples/fine_tune_segformer.py"))
    trainer = example["train"]("mine", model=None, size=64, steps=50, learning_rate=0.02, out="out")

    logged = {entry["step"]: entry["eval_miou"] for entry in trainer.state.log_history if "eval_miou" in entry}
    best = max(logged, key=logged.get)
    assert list(logged) == [10, 20, 30, 40, 50] and logged[best] > max(logged[10], 0.5)
    assert trainer.state.best_model_checkpoint.endswith(f"checkpoint-{best}")

    batch = example["collate"](list(segdata.load("mine", split="validation")), 64)
    logits = trainer.model.eval()(batch["pixel_values"]).logits
    guess, scored = torch.nn.functional.interpolate(logits, (64, 64), mode="bilinear").argmax(1), batch["labels"] != 255
    miou = jaccard_score(batch["labels"][scored], guess[scored], average="macro")
    assert logged[best] == pytest.approx(miou, abs=1e-3)
