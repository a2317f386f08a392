"""A table as Markdown, CSV or LaTeX. Whatever its cells hold stays text."""

import csv
import io
import re

from waykeep.reports.tables import Table

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # or the row before would take it for its option
    "]": "{]}",
    "*": "{*}",
    "′": "$'$",
    "±": r"$\pm$",
    "−": "$-$",
}
_MARKUP = r"([\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_]))"  # an underscore inside a word is no markup
_FIGURES = re.compile(r"[-+\d.,±\[\] ]+")


def markdown_text(text: str) -> str:
    return text if _FIGURES.fullmatch(text) else re.sub(_MARKUP, r"\\\1", " ".join(text.split()))


def as_markdown(table: Table) -> str:
    lines = [[markdown_text(cell) for cell in line] for line in [table.header, *table.rows]]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    grid = "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
    return f"### {table.title}\n\n{grid}\n" + (f"\n{table.note}\n" if table.note else "")


def as_csv(table: Table) -> str:
    """Give each mean, spread and interval end its own column, so that programs read numbers."""
    columns = []
    for number, (name, *cells) in enumerate(zip(table.header, *table.rows, strict=True)):
        if number < table.text_columns:
            columns.append([_inert(text) for text in (name, *cells)])
            continue
        parts = [
            re.findall(r"[-+]?[\d.]+", cell.replace(",", "")) if _FIGURES.fullmatch(cell) else [_inert(cell)]
            for cell in cells
        ]
        if any(cell.endswith("]") and _FIGURES.fullmatch(cell) for cell in cells):
            names = [name, f"{name} low", f"{name} high"]
        else:
            names = [name, f"{name} sd"][: max(map(len, parts))]
        columns += [
            [_inert(label), *(part[i] if i < len(part) else "" for part in parts)] for i, label in enumerate(names)
        ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
    return text.getvalue()


def _inert(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def as_latex(table: Table) -> str:
    escapes = str.maketrans(_LATEX)
    header, *rows = (
        " & ".join(" ".join(cell.split()).translate(escapes) for cell in line) + r" \\"
        for line in [table.header, *table.rows]
    )
    columns = "l" + "r" * (len(table.header) - 1)
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""]
    )
