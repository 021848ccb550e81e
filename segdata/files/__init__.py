"""Getting at files: folders and archives read in place, their layouts, downloads and safe output."""
