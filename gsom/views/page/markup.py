"""Small pieces of HTML. Every piece of users' text passes through `escape`."""

import json
from collections.abc import Iterable, Sequence
from html import escape


def section(title: str, lead: str, body: str, id_: str) -> str:
    text = f"<p>{escape(lead)}</p>" * bool(lead)
    return f'<section class="card" id="{id_}"><h2>{escape(title)}</h2>{text}{body}</section>'


def table(id_: str, head: Sequence[str], lines: Iterable[Sequence[str]], figures: int = 99) -> str:
    """A heading for each line, then up to `figures` columns of figures, and then words."""
    styles = ["" if place <= figures else ' class="words"' for place in range(len(head))]
    top = "".join(f"<th{style}>{escape(title)}</th>" for style, title in zip(styles, head, strict=True))
    body = "".join(
        f'<tr><th scope="row">{escape(name)}</th>'
        + "".join(f"<td{style}>{escape(cell)}</td>" for style, cell in zip(styles[1:], cells, strict=True))
        + "</tr>"
        for name, *cells in lines
    )
    return f'<div class="wide"><table id="{id_}"><tr>{top}</tr>{body}</table></div>'


def picks(title: str, **values: int) -> str:
    """Attributes that make a button select the rows whose fields have these values."""
    return f'data-pick="{escape(json.dumps(values))}" data-title="{escape(title)}"'
