"""A section's tables, and the first of each for a terminal."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from waykeep.reports.edit_tables import edit_tables
from waykeep.reports.formats import as_markdown
from waykeep.reports.runs import Section, find_runs, sections
from waykeep.reports.tables import Table, tables


def all_tables(section: Section) -> Iterator[Table]:
    compared, own = edit_tables(section), tables(section)
    return (table for table in (chain(compared, own) if len(section.rows) > 1 else chain(own, compared)) if table.rows)


def summary(paths: Sequence[Path]) -> str:
    firsts = (next(all_tables(part))._replace(title=part.title) for part in sections(find_runs(paths)))
    return "\n".join(map(as_markdown, firsts))
