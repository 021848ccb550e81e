"""Reading the text files that users hand in."""

import codecs
import json
from typing import Any

from segdata.errors import DataError


def decode_text(data: bytes, name: str) -> str:
    """UTF-8, or UTF-16 with its mark, which is what PowerShell and Excel's "Unicode text" write."""
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{name} is not UTF-8 text (byte {error.start}). Save it again as UTF-8.") from None


def parse_lines(data: bytes, name: str) -> list[str]:
    """The lines that hold something, without the space around them."""
    return [line.strip() for line in decode_text(data, name).splitlines() if line.strip()]


def parse_json(data: bytes, name: str) -> Any:
    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found and found[key] != value:
                raise DataError(f"{name} gives two values for {key!r}. Keep one.")
            found[key] = value
        return found

    try:
        return json.loads(decode_text(data, name), object_pairs_hook=refuse_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        raise DataError(f"{name} is not valid JSON: {error}.") from None
