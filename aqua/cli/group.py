"""Finding subcommands, and turning their failures into one line."""

import io
import sys
from importlib.metadata import entry_points
from typing import Any

import click

from aqua.errors import Error

_GROUP = "aqua.commands"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(entry_points(group=_GROUP).names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return next((point.load() for point in entry_points(group=_GROUP, name=cmd_name)), None)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(error.format_message()) from None  # without the usage text
        except BrokenPipeError:
            raise
        except (Error, OSError) as error:
            # An engine goes on to quote the statement, after an empty line.
            raise click.ClickException(" ".join(str(error).split("\n\n")[0].split())) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="aqua-aqp", prog_name="aqua")
def main() -> None:
    """Approximate SQL answers in milliseconds, with error bounds that hold."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
