"""What several commands have in common."""

import click

database = click.argument("db")
token = click.option("--token", envvar="AQUA_TOKEN", show_envvar=True, help="The server's token.")
error = click.option("--error", default="5%", show_default=True, help="The target; 0 means exact.")
confidence = click.option(
    "--confidence", default="95%", show_default=True, help="Of each interval."
)
output_format = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "json"], case_sensitive=False),
    default="table",
    show_default=True,
)


def progress(step: str) -> None:
    click.echo(step, err=True)
