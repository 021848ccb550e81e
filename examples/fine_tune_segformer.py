"""Fine-tune SegFormer under transformers' Trainer, and keep the checkpoint with the best mIoU.

    segdata prepare folder --name mine --source my_photos_and_masks --labels my_classes.txt
    python fine_tune_segformer.py mine --model nvidia/mit-b0

The dataset needs a split `validation`. Without --model, a tiny SegFormer starts from random weights.
"""

import argparse
from functools import partial

import numpy as np
import torch
from PIL import Image
from transformers import SegformerConfig, SegformerForSemanticSegmentation, Trainer, TrainingArguments

import segdata

# The pixel statistics that SegFormer's encoders were trained with.
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
TINY = {
    "depths": [1] * 4,
    "hidden_sizes": [8, 16, 32, 64],
    "num_attention_heads": [1, 1, 2, 4],
    "decoder_hidden_size": 32,
}


def make_model(name: str | None, classes: list[str]) -> SegformerForSemanticSegmentation:
    settings = {
        "id2label": dict(enumerate(classes)),
        "label2id": {label: index for index, label in enumerate(classes)},
        # What prepared masks hold on ignored pixels.
        "semantic_loss_ignore_index": 255 if len(classes) <= 255 else 65_535,
    }
    if name is None:
        return SegformerForSemanticSegmentation(SegformerConfig(**TINY, **settings))
    return SegformerForSemanticSegmentation.from_pretrained(name, ignore_mismatched_sizes=True, **settings)


def collate(rows: list[dict], size: int) -> dict[str, torch.Tensor]:
    """A batch needs one size. The scores are therefore of the resized masks, which is enough to choose a checkpoint."""
    photos = np.stack([row["image"].convert("RGB").resize((size, size), Image.BILINEAR) for row in rows])
    masks = np.stack([row["mask"].resize((size, size), Image.NEAREST) for row in rows])
    pixels = (photos.astype(np.float32) / 255 - MEAN) / STD
    return {
        "pixel_values": torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous(),
        "labels": torch.from_numpy(masks.astype(np.int64)),
    }


def train(dataset: str, model: str | None, size: int, steps: int, learning_rate: float, out: str) -> Trainer:
    arguments = TrainingArguments(
        out,
        max_steps=steps,
        learning_rate=learning_rate,
        eval_strategy="steps",
        eval_steps=max(steps // 5, 1),
        save_steps=max(steps // 5, 1),
        metric_for_best_model="miou",
        load_best_model_at_end=True,
        # Each batch of logits is counted and dropped, so evaluation takes no more memory than training.
        batch_eval_metrics=True,
        remove_unused_columns=False,
        dataloader_pin_memory=torch.cuda.is_available(),
        report_to="none",
    )
    torch.manual_seed(arguments.seed)
    trainer = Trainer(
        make_model(model, segdata.class_names(dataset)),
        arguments,
        data_collator=partial(collate, size=size),
        train_dataset=segdata.load(dataset, split="train"),
        eval_dataset=segdata.load(dataset, split="validation"),
        compute_metrics=segdata.compute_metrics("semantic_eval", dataset=dataset),
    )
    trainer.train()
    return trainer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", help="the name of a prepared dataset of classes")
    parser.add_argument("--model", help="a pretrained SegFormer or MiT, by its name on the Hub or its folder")
    parser.add_argument("--size", type=int, default=512, help="photos and masks are resized to this side")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--learning-rate", type=float, default=6e-5)
    parser.add_argument("--out", default="segformer", help="the folder for checkpoints")
    state = train(**vars(parser.parse_args())).state
    print(f"The best checkpoint is {state.best_model_checkpoint}, with an mIoU of {state.best_metric:.2%}.")


if __name__ == "__main__":
    main()
