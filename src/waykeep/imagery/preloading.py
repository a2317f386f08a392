"""Reading and projecting the next panoramas while a GPU works on this one."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from torch import Tensor

from waykeep.imagery.imagery import Imagery, Key

_AHEAD = 2  # panoramas
_side_stream = cache(torch.cuda.Stream)  # the same each time, since each stream has a pool of memory to itself


def views_in_turn(imagery: Imagery, keys: Sequence[Key]) -> Iterator[Tensor]:
    """Yield each key's views. A bad file fails when its turn comes."""
    if imagery.device.type != "cuda":  # a CPU has no core to spare
        yield from map(imagery.views, keys)
        return
    main, side = torch.cuda.current_stream(imagery.device), _side_stream(imagery.device)

    def load(key: Key) -> Tensor:
        with torch.cuda.stream(side):  # so that its copies and checks do not wait for the networks
            views = imagery.views(key)
        side.synchronize()
        views.record_stream(main)
        return views

    with ThreadPoolExecutor(_AHEAD) as pool:
        loading = deque(pool.submit(load, key) for key in keys[:_AHEAD])
        for index in range(len(keys)):
            loading += [pool.submit(load, key) for key in keys[index + _AHEAD : index + _AHEAD + 1]]
            yield loading.popleft().result()
