"""Getting at files: folders and archives read in place, and downloads."""
