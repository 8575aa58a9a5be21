"""The `msgaze` command. It parses options and prints; the work is the package's."""

import sys

from msgaze.cli import scores, studies  # noqa: F401 - registers the commands, in the order of --help
from msgaze.cli.app import app
from msgaze.errors import InputError


def main(args: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(args, prog_name="msgaze")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
