"""The scripts for `evaluate.load`. `segdata link` copies them under ./segdata/."""
