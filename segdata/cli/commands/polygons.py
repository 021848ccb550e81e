from argparse import ArgumentParser
from typing import Any

from segdata.cli.arguments import add_declared, add_workers
from segdata.geometry.postprocess import PostprocessOptions
from segdata.masks.binary import parse_background


def configure(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("masks", metavar="MASKS", help="a folder, a zip or a file of masks")
    parser.add_argument("--out", metavar="FILE", required=True, help="the GeoJSON file to write")
    parser.add_argument("--dataset", help="place masks that are not GeoTIFFs by this dataset's rows")
    parser.add_argument("--config", help="which of its configs")
    parser.add_argument("--overlaps", help="merge (default) or separate the lots of tiles that overlap")
    parser.add_argument("--threshold", type=float, help="cut soft masks at this fraction of full scale")
    parser.add_argument("--background", type=parse_background, help="the masks' background: a value or R,G,B")
    add_workers(parser)
    add_declared(parser, {"post-processing": PostprocessOptions})


def render(result: dict[str, Any]) -> str:
    system = result["system"]
    lines = [
        f"Wrote {result['polygons']:,} polygons ({result['area_m2']:,.0f} square metres) "
        f"from {result['images']:,} masks to {result['path']}",
        f"Post-processing: {', '.join(system['steps']) or 'none'}.",
        *(f"The step {step} was left out, as --{step} was not given." for step in system["left_out"]),
    ]
    if result["extra_files"]:
        lines.append(f"{result['extra_files']:,} other files are not masks, and were passed over.")
    return "\n".join(lines)
