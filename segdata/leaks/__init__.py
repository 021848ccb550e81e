"""Evidence that two images show the same thing, for audits and for splits."""
