"""CUDA graphs that share their memory."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

T = TypeVar("T")
Replay = Callable[[], None]


class Tape:
    """A replay runs the recorded kernels on the same memory, and may overwrite what later recordings hold."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream, self._pool = device, torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    @contextmanager
    def recording(self, rehearse: Callable[[], object]) -> Iterator[None]:
        """Get ready to record. Libraries set themselves up in `rehearse`, which leaves the random state as it was."""
        torch.cuda.synchronize(self._device)
        with torch.random.fork_rng([self._device]), torch.cuda.stream(self._stream):
            rehearse()
            torch.cuda.synchronize(self._device)
            gc.collect()  # freeing an old graph would spoil a recording
            torch.cuda.empty_cache()
            yield
        torch.cuda.synchronize(self._device)

    def record(self, work: Callable[[], T]) -> tuple[Replay, T]:
        """Return a way to replay the work, and the tensors that each replay fills."""
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self._pool, capture_error_mode="thread_local")  # NCCL's thread goes on polling
        try:
            return graph.replay, work()
        finally:
            graph.capture_end()
