"""The `recordio` command."""

from __future__ import annotations

import io
import sys

import click

import recordio
from recordio._common import native, printable
from recordio._workers import WorkerError

from .commands import COMMANDS, advice


class _Interrupted(click.ClickException):
    exit_code = 130  # What a shell reports for Ctrl-C.


class _Group(click.Group):
    """Ends every foreseen failure with one line of plain text and a non-zero status."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.obj = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return self._invoke_plainly(ctx)
        except click.ClickException as error:
            if isinstance(error, _Interrupted) or not (further := printable(advice(self, ctx.obj))):
                raise
            kind = click.UsageError if isinstance(error, click.UsageError) else click.ClickException
            raise kind(f"{error.format_message().rstrip('.')}.{further}") from None

    def _invoke_plainly(self, ctx: click.Context) -> object:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # Its encoding may lack a name's script.
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects.
        except (recordio.RecordError, WorkerError, ModuleNotFoundError) as error:
            raise click.ClickException(printable(error)) from None
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else error
            raise click.ClickException(printable(cause)) from None
        except MemoryError:
            raise click.ClickException("out of memory. Free some, or use fewer workers.") from None
        except KeyboardInterrupt:
            raise _Interrupted("interrupted. An unfinished pack resumes if run again.") from None


@click.group(
    cls=_Group, commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(recordio.__version__, message=f"recordio %(version)s\n{native.status}")
def main() -> None:
    """Pack training data into checksummed shards, then inspect and mend them."""
