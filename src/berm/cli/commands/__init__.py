"""One module per command, listed in `berm.cli.table`.

Its docstring is the command's help. It has `OPERANDS` (as the usage line shows them, optional ones in brackets),
`FLAGS`, and `run(call) -> int`, which gives the exit code.
"""
