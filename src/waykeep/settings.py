"""What every table of settings shares: its base, its kinds of number, and errors that name the key."""

import re
from typing import Annotated, Any

import msgspec

from waykeep.errors import InputError

Positive = Annotated[int, msgspec.Meta(gt=0)]
Count = Annotated[int, msgspec.Meta(ge=0)]
Rate = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Weight = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class Options(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A table of settings, in which an unknown key is an error."""


def convert(table: Any, shape: Any, source: object, key: str = "") -> Any:
    """Return the table at `key` of some source's settings, in a shape."""
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        message = re.sub(r"`\$\.?", f"`{key}." if key else "`", str(error))
        message += f" - at `{key}`" if key and " - at " not in message else ""
        raise InputError(f"{source}: {message}. The keys are listed in docs/config.md.") from error
