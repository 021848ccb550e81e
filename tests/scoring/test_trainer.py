import math

import numpy as np
import pytest
from sklearn.metrics import jaccard_score

import segdata

EYE = np.eye(4, dtype=np.int64)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{}, {"batch_eval_metrics": True}, {"eval_do_concat_batches": False}],
    ids=["whole", "by batch", "as a list"],
)
def test_the_stock_trainer_logs_and_chooses_by_miou(settings, tmp_path):
    import torch
    from transformers import Trainer, TrainingArguments

    class Coarse(torch.nn.Module):
        """Its logits are a quarter of the labels' size, and a further output follows them."""

        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Conv2d(3, 3, 4, stride=4)

        def full_size(self, logits):
            return torch.nn.functional.interpolate(logits, (16, 16), mode="bilinear")

        def forward(self, pixel_values, labels):
            logits = self.layer(pixel_values)
            loss = torch.nn.functional.cross_entropy(self.full_size(logits), labels, ignore_index=255)
            return {"loss": loss, "logits": logits, "features": logits.mean((2, 3))}

    torch.manual_seed(0)
    labels = torch.randint(0, 3, (7, 4, 4)).repeat_interleave(4, 1).repeat_interleave(4, 2)
    images = torch.nn.functional.one_hot(labels).permute(0, 3, 1, 2).float()
    labels[:, 0] = 255
    rows = [{"pixel_values": image, "labels": mask} for image, mask in zip(images, labels, strict=True)]
    arguments = TrainingArguments(
        tmp_path,
        num_train_epochs=3,
        learning_rate=0.01,
        per_device_eval_batch_size=3,
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
        metric_for_best_model="miou",
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
        **settings,
    )
    scorer = segdata.compute_metrics("semantic_eval", num_classes=3, ignore_index=255)
    model = Coarse()
    trainer = Trainer(model, arguments, train_dataset=rows, eval_dataset=rows, compute_metrics=scorer)
    trainer.train()
    logged = [entry["eval_miou"] for entry in trainer.state.log_history if "eval_miou" in entry]
    predicted, scored = model.full_size(model.layer(images)).argmax(1), labels != 255
    assert len(set(logged)) == 3
    assert max(logged) == trainer.state.best_metric
    assert max(logged) == pytest.approx(jaccard_score(labels[scored], predicted[scored], average="macro"))


def test_masks_may_stand_in_for_logits_and_only_flat_numbers_come_back():
    scores = segdata.compute_metrics("parkseg12k_eval")((0 * EYE[None], 0 * EYE[None]))
    assert scores["miou"] == 1 and math.isnan(scores["parking_iou"])
    assert {type(value) for value in scores.values()} == {float}


def test_an_evaluation_that_failed_leaves_nothing_for_the_next():
    scorer = segdata.compute_metrics("cracknex_eval")
    assert scorer((1 - EYE[None], EYE[None]), compute_result=False) == {}
    with pytest.raises(segdata.DataError):
        scorer((EYE[None, 1:], EYE[None]), compute_result=False)
    assert scorer((EYE[None], EYE[None]), compute_result=True)["miou"] == 1
