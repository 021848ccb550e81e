"""A few-shot baseline on LCSD: frozen ResNet-18 features and masked average pooling, against the darkness filter.

    pip install torch safetensors
    python few_shot_resnet.py [--source FOLDER_OR_ZIP] [--out FOLDER]

It saves both systems' results and a LaTeX table in the folder, and prints the table. It needs no GPU.
"""

import argparse
from pathlib import Path

import evaluate
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

import segdata
from segdata.baselines import darkness_filter

MODEL = "timm/resnet18.a1_in1k"
# Turns cosine similarities into logits, as in PANet (Wang et al. 2019).
TEMPERATURE = 20


class Block(nn.Module):
    """A residual block, with the names that timm's weights have."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (residual + self.downsample(x)).relu()


class Backbone(nn.Module):
    """ResNet-18 up to its second stage, whose features are an eighth of the photo's size. Later ones lose cracks."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128, stride=2), Block(128, 128))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        return self.layer2(self.layer1(x))


class PrototypeModel:
    """Scores each place of the query by whether it is more like the supports' cracks or their background."""

    def __init__(self, weights: str) -> None:
        self.backbone = Backbone().eval()
        stored = load_file(weights)
        self.backbone.load_state_dict({name: stored[name] for name in self.backbone.state_dict()})
        # The backbone is frozen, and a photo comes back in many episodes.
        self.features_by_id: dict[str, torch.Tensor] = {}

    def features(self, examples) -> torch.Tensor:
        """BxCxhxw, for a batch of queries or of supports."""
        for id_, image in zip(examples.id, examples.image, strict=True):
            if id_ not in self.features_by_id:
                photo = image.permute(2, 0, 1)[None].float()
                # By the photo's own mean and spread, as ImageNet's would leave a night photo all but flat.
                photo = (photo - photo.mean((2, 3), keepdim=True)) / (photo.std() + 1e-6)
                self.features_by_id[id_] = self.backbone(photo)[0]
        return torch.stack([self.features_by_id[id_] for id_ in examples.id])

    def prototype(self, supports, value: int) -> torch.Tensor:
        """Masked average pooling: the mean feature where the supports' masks have this value, as BxCx1x1."""
        total, area = 0, 0
        for support in supports:
            features = self.features(support)
            share = functional.adaptive_avg_pool2d((support.mask == value)[:, None].float(), features.shape[2:])
            total += (features * share).sum((2, 3), keepdim=True)
            area += share.sum((2, 3), keepdim=True)
        return total / (area + 1e-6)

    @torch.inference_mode()
    def __call__(self, batch) -> torch.Tensor:
        """Bx1xhxw logits. The metric brings them to the size of the masks."""
        query = self.features(batch.query)
        crack = functional.cosine_similarity(query, self.prototype(batch.supports, 1))
        background = functional.cosine_similarity(query, self.prototype(batch.supports, 0))
        return TEMPERATURE * (crack - background)[:, None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--source", help="LCSD as a folder or a zip, in place of downloading it")
    parser.add_argument("--weights", help=f"a safetensors file, in place of downloading {MODEL}")
    parser.add_argument("--protocol", help="'official' draws the paper's episodes, and adds its figures")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("few_shot_results"))
    arguments = parser.parse_args()

    segdata.prepare("lcsd", source=arguments.source)
    model = PrototypeModel(arguments.weights or hf_hub_download(MODEL, "model.safetensors"))
    resnet, darkness = (evaluate.load(segdata.metric_path("cracknex_eval")) for _ in range(2))
    # The episodes of a batch need the same number of supports, so each shot count has its own loader.
    for shots in (1, 5):
        episodes = segdata.EpisodeSampler("lcsd", shots=shots, num_seeds=arguments.seeds, protocol=arguments.protocol)
        for batch in DataLoader(episodes, batch_size=8):
            resnet.add_batch(logits=model(batch), episodes=batch)
        for episode in episodes:
            darkness.add(prediction=darkness_filter(episode.query.image, episode.supports), episode=episode)

    results = [arguments.out / "darkness.json", arguments.out / "resnet18.json"]
    darkness.compute(out=results[0])
    resnet.compute(out=results[1])
    table = {"names": ["Darkness filter", "ResNet-18 prototypes"], "baseline": "Darkness filter"}
    segdata.table(results, **table, format="latex", out=arguments.out / "table.tex")
    print(segdata.table(results, **table)["table"])


if __name__ == "__main__":
    main()
