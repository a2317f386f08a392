"""How a viewpoint is named, and how many views it has. Code that runs without torch needs these too."""

Key = tuple[str, str]  # scan, viewpoint

HEADINGS = 12
VIEWS = 36
