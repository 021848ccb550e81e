"""Each benchmark's own metric, as its authors define it."""
