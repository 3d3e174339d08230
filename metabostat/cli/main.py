"""The command line: arguments in, one workflow call, files out. Nothing heavy loads until a command runs."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NoReturn

import metabostat as ms
from metabostat.cli import demo  # noqa: F401  # it registers itself
from metabostat.cli.commands import COMMANDS, RUNNING
from metabostat.cli.syntax import gathered
from metabostat.core.errors import InputError

MISTAKE, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:].rstrip('.')}. See {self.prog} --help.")


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command. An option that is left out is absent, so the API's default holds."""
    parser = _Parser(prog="metabostat", description="From a metabolomics peak table to a result that survives review.")
    parser.add_argument("--version", action="version", version=f"metabostat {ms.__version__}")
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name, command in COMMANDS.items():
        about = command.run.__doc__
        usage = f"%(prog)s {command.usage}"
        sub = subparsers.add_parser(
            name, prog=f"metabostat {name}", help=about, description=about, usage=usage, allow_abbrev=False
        )
        for title, options in command.groups.items():
            group = sub.add_argument_group(title)
            for option in options:
                option.add_to(group)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, 1 if a check failed, 2 after a mistake, 130 after Ctrl-C or 141 on a closed pipe."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace", line_buffering=True)  # a console may lack Q² or β
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return _run(arguments)
    except BrokenPipeError:  # the reader has had enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for what Python flushes as it exits
        return PIPE_CLOSED
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return MISTAKE
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return INTERRUPTED


def _run(arguments: Sequence[str] | None) -> int:
    parser = build_parser()
    words = vars(parser.parse_args(arguments))
    if (name := words["command"]) is None:
        parser.print_help()
        return 0
    RUNNING.set(COMMANDS[name])
    given = gathered(words, COMMANDS[name].options)
    with ms.cluster(given.pop("scheduler")) if "scheduler" in given else nullcontext():
        return COMMANDS[name].run(given) or 0


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Warning: {message}", file=sys.stderr)
