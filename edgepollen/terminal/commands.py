"""A command line with one module a command, loaded only when it is called."""

import gc
import importlib
import logging
import signal
import sys
from typing import Any

import click

from edgepollen.errors import EdgepollenError
from edgepollen.version import __version__


class Commands(click.Group):
    """Finds each command in the module of its name, and turns our errors into exit status 2."""

    def __init__(self, package: str, names: str, **options: Any) -> None:
        super().__init__(context_settings={"help_option_names": ["-h", "--help"]}, **options)
        self._package, self._names = package, names.split()
        click.version_option(__version__)(self)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return self._names

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._names:
            return None
        gc.disable()  # what is imported stays, and looking through it takes a tenth of the start
        module = importlib.import_module(f"{self._package}.{cmd_name}")
        gc.freeze()
        gc.enable()
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("edgepollen").setLevel(logging.INFO)
        logging.getLogger("tifffile").setLevel(logging.CRITICAL)
        for ending in (
            signal.SIGTERM,
            signal.SIGHUP,
            signal.SIGQUIT,
        ):  # leave through every `finally`
            if signal.getsignal(ending) != signal.SIG_IGN:
                signal.signal(ending, lambda number, _frame: sys.exit(128 + number))
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except EdgepollenError as error:
            message = str(error)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        click.echo(f"Error: {message}", err=True)
        ctx.exit(2)
