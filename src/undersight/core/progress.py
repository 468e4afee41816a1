"""Progress of long steps. Silent unless a caller listens; a listener cancels by raising."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Listener = Callable[[str, int], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


def track_step(description: str, total: int) -> AbstractContextManager[Advance]:
    """Announce ``total`` units of work. The context yields a function to report units done."""
    listener = _listener.get()
    return listener(description, total) if listener else nullcontext(lambda done: None)


@contextmanager
def attach_listener(listener: Listener) -> Iterator[None]:
    """Send every step started in this context to ``listener``."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def show_progress_bars() -> Iterator[None]:
    """Show steps as bars on standard error, where that is a terminal."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    if not console.is_terminal:
        yield
        return
    with Progress(console=console, transient=True) as display:

        @contextmanager
        def show_bar(description: str, total: int) -> Iterator[Advance]:
            task = display.add_task(escape(description), total=total)
            try:
                yield lambda done: display.advance(task, done)
            finally:
                display.remove_task(task)

        with attach_listener(show_bar):
            yield
