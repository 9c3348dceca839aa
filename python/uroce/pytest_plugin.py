"""The `start_uroce` fixture. An installed module is found by pytest; else name it with `-p`."""
import contextlib
import os
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from . import Daemon, Error

# Those of each running test. Every pytest on the machine loads this file, and 6 has no stash.
_daemons: dict[pytest.Item, list[Daemon]] = {}


@pytest.fixture
def start_uroce(request: pytest.FixtureRequest) -> Iterator[Callable[..., Daemon]]:
    """A function like uroce.Daemon(config), whose daemons end with the test."""
    daemons = _daemons[request.node] = []
    with contextlib.ExitStack() as running:
        running.callback(_daemons.pop, request.node)

        def start(config: str | os.PathLike[str] = "", **options: Any) -> Daemon:
            daemon = running.enter_context(Daemon(config, **options))
            daemons.append(daemon)
            return daemon

        yield start


def _add_refusals_to_a_failure(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if not report.failed:
        return
    for daemon in _daemons.get(item, []):
        with contextlib.suppress(Error):  # A daemon's death is told when it is closed.
            if lines := [f"[{entry.reason}] {entry.message}" for entry in daemon.why()]:
                report.sections.append(("uroce why", "\n".join(lines)))


# As a decorator, this would take the function's types away wherever pluggy has none.
pytest_runtest_makereport = pytest.hookimpl(hookwrapper=True)(_add_refusals_to_a_failure)
