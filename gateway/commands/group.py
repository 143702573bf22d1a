"""The command group behind both `gateway` and `trainer`."""

import importlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import click

from gateway.core.errors import UserError
from gateway.core.text import printable


def _hint(error: click.ClickException) -> str:
    """A bad value's own message says what would do. Other mistakes need the help."""
    if not isinstance(error, click.UsageError) or type(error) is click.BadParameter or not error.ctx:
        return ""
    return f" See `{error.ctx.command_path} --help`."


class LazyGroup(click.Group):
    """Imports `<package>.<name>` and runs its `command` only when asked to: imports cost memory and start-up time."""

    def __init__(self, package: str, summaries: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(context_settings={"help_option_names": ["-h", "--help"]}, **kwargs)
        self.package = package
        self.summaries = summaries

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.summaries)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.summaries:
            return None
        command: click.Command = importlib.import_module(f"{self.package}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self.summaries.items()))

    def run(self) -> NoReturn:
        """Run as a program. A user's mistake gets one line and exit status 2."""
        for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
            if getattr(sys, name) is None:  # closed by the caller, so the next file to be opened would take its place
                setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
        try:
            status = self.main(prog_name=self.name, standalone_mode=False)
            sys.stdout.flush()
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(2)
        except click.ClickException as error:
            self.fail(error.format_message() + _hint(error))
        except UserError as error:
            self.fail(str(error))
        except click.Abort:
            sys.exit(130)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        except OSError as error:
            self.fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
        sys.exit(status if isinstance(status, int) else 0)

    def fail(self, message: str) -> NoReturn:
        click.echo(f"{self.name}: {printable(message)}", err=True)
        sys.exit(2)
