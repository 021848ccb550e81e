"""The builder, and everything that turns sources into a checked dataset in the store."""
