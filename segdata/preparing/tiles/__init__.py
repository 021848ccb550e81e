"""Aerial scenes as rows: cut into tiles, with their NIR, their coordinates, and masks or polygons as labels."""
