"""Masks on the ground: predicting a whole scene, tracing it, and bringing labels onto its grid."""
