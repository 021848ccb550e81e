"""The command line: a thin front on the Python functions of the same names."""
