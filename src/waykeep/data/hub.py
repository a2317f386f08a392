"""Hugging Face models, by name or folder."""

import json
from pathlib import Path
from typing import Any

from waykeep.errors import InputError


def from_hub(loader: str, name: str) -> Any:
    """Return `transformers.<loader>.from_pretrained(name)`. The import takes seconds, so it waits until here."""
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        return getattr(transformers, loader).from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{name}: cannot load this model ({cause}). Give a Hugging Face name or a folder.") from error


def hub_json(name: str, file: str) -> dict[str, Any]:
    """Return one of a model's JSON files, or nothing if it has none of that name."""
    from transformers.utils import cached_file

    try:
        return json.loads(Path(cached_file(name, file)).read_text())
    except OSError:
        return {}
