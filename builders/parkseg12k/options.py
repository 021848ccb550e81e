"""What `prepare parkseg12k` can be told."""

from dataclasses import dataclass
from typing import Any

from segdata.masks.binary import BinaryRule
from segdata.masks.options import BinaryMaskOptions, PhotoOptions
from segdata.preparing.pairing import PairingOptions
from segdata.preparing.splitting import SplitOptions
from segdata.preparing.tiles.options import TileOptions


@dataclass(frozen=True)
class Options(PairingOptions, PhotoOptions, BinaryMaskOptions, TileOptions, SplitOptions):
    def mask_options(self, rule: BinaryRule) -> dict[str, Any]:
        """For the recipe. The rule may have a threshold that no option gave."""
        return {
            "threshold": rule.threshold,
            "background": self.background,
            "foreground": self.foreground,
            "ignore_index": self.ignore_index,
            "orientation": self.orientation,
        }
