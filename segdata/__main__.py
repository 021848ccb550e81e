from segdata.cli.main import run

run()
