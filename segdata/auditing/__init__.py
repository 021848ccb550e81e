"""Finding duplicates within the splits of a dataset, and leaks between them."""
