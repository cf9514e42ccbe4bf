"""The aqua command. Packages add their subcommands through the entry point group aqua.commands."""

from aqua.cli.group import main

__all__ = ["main"]
