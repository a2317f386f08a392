"""The `waykeep` command in a process of its own, forked from one that has already spent seconds importing libraries."""

import multiprocessing
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

from waykeep.cli.main import main

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["torch", "scipy.sparse.csgraph", "matplotlib.figure", "typer"])


def run_command(arguments, folder):
    """Return what `subprocess.run` would, given no input."""
    line = ["waykeep", *map(str, arguments)]
    with TemporaryDirectory() as scratch:
        outputs = [Path(scratch) / name for name in ("stdout", "stderr")]
        child = _forks.Process(target=_be_the_command, args=(line, folder, dict(os.environ), outputs))
        child.start()
        child.join()
        return CompletedProcess(line, child.exitcode, *(file.read_text() for file in outputs))


def _be_the_command(line, folder, environment, outputs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, file in enumerate(outputs, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = line
    main()
