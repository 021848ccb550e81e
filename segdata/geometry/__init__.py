"""Where pixels lie on the ground: grids, GeoTIFFs, polygons and their cleaning."""
