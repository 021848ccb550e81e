"""One module for each command. Its public function's signature and docstring also make the command line."""
