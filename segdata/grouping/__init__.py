"""Finding samples that belong together: copies of a picture, neighbouring tiles, nearby ground."""
