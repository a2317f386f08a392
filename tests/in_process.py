"""Commands and sweeps kept in the test's own process, where they start at once and its patches hold."""

from unittest.mock import patch

import pytest

from waykeep.cli.main import app


def sweeping_here():
    return patch("waykeep.experiments.sweep.anything_registered", lambda: True)


def succeed(arguments):
    with pytest.raises(SystemExit) as ending:
        app(arguments)
    assert not ending.value.code, arguments
