"""Overlapping views: crops, shifts, zooms, turns, other viewpoints and other light.

`features` describes each picture by SIFT points. `index` finds each point's nearest in other pictures, `voting`
turns those matches into candidate pairs, `fitting` gives each a homography, and `alignment` checks it on the pixels.
`search` runs these steps. All but `points` need OpenCV, so import them only where they are used.
"""
