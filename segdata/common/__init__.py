"""Small tools that know nothing of masks: digests, limits, compiled loops and the one executor."""
