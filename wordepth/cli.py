"""The `wordepth` command."""

import argparse
import sys
from collections.abc import Sequence

from wordepth.addresses import concealed
from wordepth.commands import build, calibrate, caption, evaluate, generate, info, predict, render, study, train
from wordepth.commands.common import run_command

_COMMANDS = {
    "predict": predict,
    "build": build,
    "info": info,
    "calibrate": calibrate,
    "eval": evaluate,
    "train": train,
    "render": render,
    "caption": caption,
    "generate": generate,
    "study": study,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="wordepth", description="Metric depth from one camera and a line of text.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        command.add_arguments(commands.add_parser(name, help=command.__doc__, description=command.__doc__))
    options = parser.parse_args([concealed(argument) for argument in (sys.argv[1:] if argv is None else argv)])
    return run_command(f"wordepth {options.command}", _COMMANDS[options.command].run, options)
