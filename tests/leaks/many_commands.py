"""Runs the commands that its input lists, and prints what each said. One process spares a start for each."""

import json
import sys

from click.testing import CliRunner

from jobtick.cli import main

told = {}
for words in json.load(sys.stdin):
    told[" ".join(words)] = CliRunner().invoke(main, words, catch_exceptions=False).output
json.dump(told, sys.stdout)
