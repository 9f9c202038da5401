"""The `couplet` command, which is the same Rust code as the stand-alone one."""

import signal
import sys

from ._native import command


def main() -> None:
    """Runs the command line."""
    # The command handles signals itself, and Python's handler would only run after it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(command(sys.argv))


if __name__ == "__main__":
    main()
