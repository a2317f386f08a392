"""Named things that users can add to: methods, agents, edits and data sets."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points

from waykeep.errors import InputError


class Catalogue[T](Mapping[str, T]):
    """Our own, those that installed packages offer in the entry-point group `waykeep.<kind>s`, and registered ones."""

    def __init__(self, kind: str, own: Mapping[str, T]) -> None:
        self.kind, self.own, self.registered = kind, own, dict[str, T]()

    @cached_property
    def _offered(self) -> dict[str, EntryPoint]:
        return {point.name: point for point in entry_points(group=f"waykeep.{self.kind}s")}

    def register(self, name: str, thing: T) -> None:
        if name in self.own:
            raise InputError(f"waykeep has its own {self.kind} named {name}. Choose another name.")
        self.registered[name] = thing

    def named(self, name: object, source: object) -> T:
        """Return what a config or checkpoint names."""
        if str(name) not in self:
            raise InputError(
                f"{source}: no {self.kind} is named {name}. The {self.kind}s are {', '.join(self)}. For one of your "
                "own, install its package or register it."
            )
        return self[str(name)]

    def __getitem__(self, name: str) -> T:
        for source in self.own, self.registered:
            if name in source:
                return source[name]
        try:
            return self._offered[name].load()
        except (ImportError, AttributeError) as error:
            raise InputError(f"The {self.kind} {name} cannot be loaded: {error}. Install its package again.") from error

    def __contains__(self, name: object) -> bool:
        return name in self.own or name in self.registered or name in self._offered

    def __iter__(self) -> Iterator[str]:
        return iter({**self.own, **self.registered, **self._offered})

    def __len__(self) -> int:
        return sum(1 for _ in self)
