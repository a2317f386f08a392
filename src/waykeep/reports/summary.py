"""A section's tables, and the first of each for a terminal."""

from collections.abc import Sequence
from pathlib import Path

from waykeep.reports.edit_tables import edit_tables
from waykeep.reports.formats import as_markdown
from waykeep.reports.runs import Section, find_runs, sections
from waykeep.reports.tables import Table, tables


def all_tables(section: Section) -> list[Table]:
    compared = edit_tables(section)
    return [*compared, *tables(section)] if len(section.rows) > 1 else [*tables(section), *compared]


def summary(paths: Sequence[Path]) -> str:
    return "\n".join(as_markdown(all_tables(part)[0]._replace(title=part.title)) for part in sections(find_runs(paths)))
