"""Results and datasets as tables and pages."""
