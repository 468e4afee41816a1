"""The command that opens the workbench."""

from pathlib import Path
from typing import Annotated

import typer

from undersight.cli import console


def serve(
    directory: Annotated[
        Path, typer.Argument(help="The directory to serve. Uploads and results go here too.")
    ] = Path(),
    port: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=65535, help="By default 8642, or any free one."),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Where to listen. 0.0.0.0 shares it, behind a token."),
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            envvar="UNDERSIGHT_TOKEN",
            help="The access token. Default: a random one.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A further name under which others reach this machine."),
    ] = None,
    max_upload: Annotated[
        float, typer.Option(metavar="GB", help="The largest file that may be uploaded.")
    ] = 32.0,
) -> None:
    """Open the workbench in the browser."""
    from undersight.web.serving import serve

    def print_address(address: str) -> None:
        console.print_line(f"The workbench is at {address}")
        console.print_line(f"It serves {directory.expanduser().resolve()}. Ctrl-C stops it.")

    serve(
        directory,
        host=host,
        port=port,
        token=token,
        names=allow_host or (),
        max_upload_gb=max_upload,
        browser=browser,
        on_ready=print_address,
    )


COMMANDS = (serve,)
