"""Made-up photos of cracked concrete, for stand-ins."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def draw_crack(seed: int, size: int = 200, brightness: float = 150) -> tuple[np.ndarray, np.ndarray]:
    """An RGB photo and its bool mask."""
    random = np.random.default_rng(seed)
    drawing = Image.new("L", (size, size))
    heading = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 0.3, 48))
    path = np.cumsum(np.column_stack([np.cos(heading), np.sin(heading)]), axis=0) * size / 32
    path += random.uniform(0.3, 0.7, 2) * size - path[len(path) // 2]
    width = max(1, round(size * random.uniform(0.015, 0.04)))
    ImageDraw.Draw(drawing).line(path.ravel().tolist(), fill=255, width=width, joint="curve")
    shadow = np.asarray(drawing.filter(ImageFilter.GaussianBlur(size / 200))) / 255
    surface = 1 + random.normal(0, 0.05, (size, size))
    for cells, strength in ((5, 0.1), (24, random.uniform(0.03, 0.11))):
        stains = Image.fromarray(random.normal(0, strength, (cells, cells)).astype(np.float32))
        surface += np.asarray(stains.resize((size, size), Image.Resampling.BICUBIC))
    grey = brightness * surface * (1 - random.uniform(0.3, 0.7) * shadow)
    photo = grey[..., None] * random.uniform(0.94, 1.06, 3) + random.normal(0, 1, (size, size, 3))
    return photo.clip(0, 255).round().astype(np.uint8), np.asarray(drawing) > 0


def jpeg_bytes(photo: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(photo).save(file, "JPEG", quality=92)
    return file.getvalue()
