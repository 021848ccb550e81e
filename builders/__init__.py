"""One builder per dataset, each found through the entry-point group `segdata.builders`."""
