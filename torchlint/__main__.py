"""The `torchlint` command."""

import sys


def main() -> None:
    # A file that is named has most likely just changed. A worker then loads the parser while this
    # process loads the command line, which saves a quarter of the time for one file.
    if sys.argv[1:2] == ["check"] and any(word == "-" or word.endswith(".py") for word in sys.argv[2:]):
        from torchlint.engine.processes import start_ahead

        start_ahead()

    from torchlint.app import cli

    cli.main(prog_name="torchlint")


if __name__ == "__main__":
    main()
