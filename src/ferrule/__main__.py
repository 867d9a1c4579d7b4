"""Start the `ferrule` command."""

import sys


def main() -> None:
    try:
        from ferrule import cli  # here, so that Ctrl-C during the imports prints no traceback

        cli.main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
