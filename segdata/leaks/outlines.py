"""The part that two pictures share, from the homography that lays the second on the first.

Places in a picture are measured from 0 to 1 across and down, so its size plays no part.
"""

import numpy as np
import shapely

# One picture may show the surface at up to this many times the size at which the other does.
MOST_ZOOM = 6
_CORNERS = np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]], float)


def shared_outline(homography: np.ndarray) -> shapely.Polygon:
    """The part of the first picture that the second covers. It is empty if no camera could give this view."""
    corners = _CORNERS @ homography.T
    depths = corners[:, 2] * np.sign(corners[0, 2])
    if depths.min() <= depths.max() / MOST_ZOOM:  # a corner would lie behind the camera, or near the horizon
        return shapely.Polygon()
    shared = shapely.Polygon(corners[:, :2] / corners[:, 2:]).convex_hull & shapely.box(0, 0, 1, 1)
    return shared if shared.area else shapely.Polygon()


def shared_areas(homography: np.ndarray) -> tuple[float, float]:
    """The share of the first picture that the second shows, and of the second that the first shows."""
    return shared_outline(homography).area, shared_outline(np.linalg.inv(homography)).area
