"""`python -m recordio_tools` is the `recordio` command."""

from .cli import main

if __name__ == "__main__":
    main(prog_name="recordio")
