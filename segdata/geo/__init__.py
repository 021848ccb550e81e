"""Where pixels lie on the ground: grids, rasters, vectors, polygons and their cleaning."""
