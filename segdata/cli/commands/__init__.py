"""One module a command, imported only when it is run.

Each has `configure(parser, words)`, whose options are the keywords of the Python function of the same name,
and `render(result)`. A result whose `ok` is false makes the exit status 1.
"""
