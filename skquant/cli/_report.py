"""``--report``: one HTML page that needs no other file. All text passes through ``_tag``."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path

from skquant.cli import _results as results
from skquant.cli._checks import Check
from skquant.cli._console import printable
from skquant.cli._figures import MAX_PANELS, Panel, as_image, calibration_panels, trend_panels
from skquant.cli._methods import methods_paragraph
from skquant.cli._study import Study
from skquant.exceptions import NotIdentifiableError

_MOST_ROWS = 5000
_MOST_HEADLINES = 6
_WIDE, _NARROW, _HALF = (9.0, 2.9), (4.2, 3.0), (4.6, 3.5)
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _tag(name: str, text: object, kind: str = "") -> str:
    opening = f'{name} class="{kind}"' if kind else name
    return f"<{opening}>{escape(printable(text))}</{name}>"


def render(study: Study, checks: Sequence[Check], truth: results.Truth | None) -> str:
    title = results.title(study)
    body = [_tag("h1", title), _tag("p", results.sizes(study), "quiet")]
    if truth:
        text = f"This data is simulated. {results.accuracy(study, truth)}"
        body.append(_tag("p", text, "check"))
    body += _headline(study)
    body += [_check(check) for check in checks if not check.passed]
    body += _trend(study, truth)
    body += [_tag("h2", "What the estimates rest on")]
    for text in (*results.explanations(study), *study.notes):
        # A report is passed on, and the folders of its author's machine need not go with it.
        for path in sorted(map(str, study.paths), key=len, reverse=True):
            text = text.replace(path, Path(path).name)
        body.append(_tag("p", text))
    body += [_tag("h2", "Checks"), *map(_check, checks)]
    body += [
        _tag("h2", "Calibration and fit"),
        '<div class="grid">',
        *_calibration(study),
        "</div>",
    ]
    body += [_tag("h2", "All estimates"), *_table(study, truth)]
    body += [_tag("h2", "Methods"), _tag("blockquote", methods_paragraph(study))]
    page = "\n".join(body)
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n{_tag("title", title)}\n'
        f"<style>\n{files('skquant.cli').joinpath('_report.css').read_text()}</style>\n"
        f"</head>\n<body>\n<main>\n{page}\n</main>\n</body>\n</html>\n"
    )


def _headline(study: Study) -> Iterator[str]:
    largest = sorted(study.shown_classes, key=lambda k: -study.overall[0].prevalence[k])
    shown = largest[: _MOST_HEADLINES // len(study.overall)]
    if len(shown) < len(largest):
        yield _tag("p", f"The largest {len(shown)} of {len(largest)} classes:", "quiet")
    yield '<div class="headline">'
    for k in shown:
        for basis, share, low, high in study.overall:
            value, interval = results.percent(share[k], low[k], high[k])
            name = f"Class {study.first.classes[k]}" if len(largest) > 1 else "Overall"
            yield f"<div>{_tag('span', name)}{_tag('b', value)}"
            yield _tag("span", f"95% interval: {interval[1:-1].replace(', ', '% to ')}%")
            yield f"{_tag('span', basis.capitalize(), 'quiet')}</div>"
    yield "</div>"


def _check(check: Check) -> str:
    kind, verdict = ("check", "OK") if check.passed else ("check warning", "Warning")
    heading = _tag("b", f"{verdict}: {check.name.lower()}")
    return f'<p class="{kind}">{heading}{_tag("span", check.text)}</p>'


def _image(panel: Panel, size: tuple[float, float]) -> str:
    description = escape(printable(f"Plot: {panel.name or 'estimates with their intervals'}"))
    return f'<img alt="{description}" src="{as_image(panel.draw, size)}">'


def _trend(study: Study, truth: results.Truth | None) -> Iterator[str]:
    if not study.layout.keys:
        return
    panels, layout = trend_panels(study, truth), study.layout
    yield _tag("h2", f"By {layout.period if layout.date else layout.by[-1]}")
    caption = "Bands and bars are 95% intervals, each for one group."
    if len(panels) > MAX_PANELS:
        caption += f" These are the largest {MAX_PANELS} of {len(panels):,} series."
    yield _tag("p", caption, "quiet")
    for panel in panels[:MAX_PANELS]:
        narrow = f'<source media="(max-width: 40rem)" srcset="{as_image(panel.draw, _NARROW)}">'
        heading = _tag("h3", panel.name) if panel.name else ""
        yield f"<figure>{heading}<picture>{narrow}{_image(panel, _WIDE)}</picture></figure>"


def _calibration(study: Study) -> Iterator[str]:
    for panel, caption in calibration_panels(study):
        try:
            content = _image(panel, _HALF) + _tag("figcaption", caption)
        except NotIdentifiableError as error:
            content = _tag("figcaption", f"There is no plot. {error}")
        yield f"<figure>{_tag('h3', panel.name)}{content}</figure>"


def _table(study: Study, truth: results.Truth | None) -> Iterator[str]:
    header, rows, n_names = results.readable_table(study, truth)

    def row(cell: str, texts: Sequence[str]) -> str:
        cells = (_tag(cell, text, "name" * (at < n_names)) for at, text in enumerate(texts))
        return f"<tr>{''.join(cells)}</tr>"

    yield f'<div class="scroll" tabindex="0"><table><thead>{row("th", header)}</thead><tbody>'
    yield from (row("td", texts) for texts in rows[:_MOST_ROWS])
    yield "</tbody></table></div>"
    if len(rows) > _MOST_ROWS:
        yield _tag("p", f"The first {_MOST_ROWS:,} of {len(rows):,} rows. -o writes all.", "quiet")
