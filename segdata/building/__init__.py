"""The builder base, and everything that is written once for all builders."""
