"""Rows as a table or as JSON."""

import json

from torchwhen.common.text import printable, size
lazy from torchwhen.report.terminal import columns

Row = dict[str, object]


def show(
    name: str, rows: list[dict[str, object]], as_json: bool, more: dict[str, object] | None = None
) -> None:
    if as_json:
        print(json.dumps({name: rows, **(more or {})}, indent=2))
    elif rows:
        header = [key.removesuffix("_bytes").capitalize() for key in rows[0]]
        body = [[_plain(key, value) for key, value in row.items()] for row in rows]
        print(printable("\n".join(columns([header, *body]))))


def _plain(key: str, value: object) -> str:
    if isinstance(value, list | tuple):
        return " ".join(value)
    if isinstance(value, int) and key.endswith("_bytes"):
        return size(value)
    return "yes" if value is True else str(value or "")
