"""Sizes and users' text, as messages and cards show them."""

import re


def human_size(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 999.5:  # which would round to 1e+03
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


def markdown_text(text: str) -> str:
    """Text that Markdown and HTML show as it is."""
    return re.sub(r"[\\*\[\]<>&|#~!$`]|(?<!\w)_|_(?!\w)", lambda found: f"\\{found[0]}", " ".join(text.split()))
