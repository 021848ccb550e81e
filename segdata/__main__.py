from segdata.commands.cli import run

run()
