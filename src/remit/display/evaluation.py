"""An evaluation as a table, and as a page that needs no other file."""

from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from html import escape

from remit.display import words
from remit.testing.evaluation.scores import Evaluation, Score

HEADINGS = [
    "",
    "runs",
    "passed",
    "95% interval",
    "all repeats passed",
    "escalated",
    "tokens a run",
    "cost a run",
    "median time",
    "95th percentile",
]

_STYLE = """
:root { color-scheme: light dark; --accent: light-dark(#0b6b5d, #62d0bb) }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100%; overflow-wrap: anywhere }
th, td { text-align: left; vertical-align: top; padding: .4rem .6rem; border-bottom: 1px solid #8884 }
svg { width: 100%; max-width: 44rem; fill: currentColor; font-size: 13px }
line { stroke: #8884 } .mark { fill: var(--accent); stroke: var(--accent); stroke-width: 2 }
"""


def figures(score: Score) -> list[str]:
    each = replace(score.usage, usd=score.usage.usd / score.runs)
    return [
        score.variant,
        f"{score.runs:,}",
        f"{score.pass_rate:.0%}",
        f"{score.interval[0]:.0%} to {score.interval[1]:.0%}",
        f"{score.all_pass_rate:.0%}",
        f"{score.escalated:.0%}",
        f"{score.usage.tokens / score.runs:,.0f}",
        words.cost(each),
        f"{score.median_seconds:.2f} s",
        f"{score.p95_seconds:.2f} s",
    ]


def report(found: Evaluation) -> str:
    failures = [
        [trial.variant, trial.case, trial.problem or "", words.shorten(words.as_text(trial.output), 1000)]
        for trial in found.trials
        if not trial.passed
    ]
    notes = [f"The budget ran out with {words.count(found.not_run, 'run')} to go."] * bool(found.not_run)
    notes += found.notes
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Evaluation</title><style>{_STYLE}</style>
<h1>Evaluation</h1><p>{_text(" ".join(notes))}</p>
{_plot(found.scores)}
{_table(zip(HEADINGS, *map(figures, found.scores), strict=True))}
<h2>{words.count(len(failures), "failure")}</h2>
{_table([["variant", "case", "problem", "output"], *failures]) if failures else ""}
</html>"""


def _text(text: str) -> str:
    return escape(words.clean(text))


def _table(rows: Iterable[Iterable[str]]) -> str:
    lines = (
        "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in row for tag in ["td" if number else "th"])
        for number, row in enumerate(rows)
    )
    return "<table>" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def _plot(scores: list[Score]) -> str:
    """Against money, or against tokens if any variant has no price."""
    used = [score.usage for score in scores]
    priced = any(each.usd for each in used) and all(
        not each.tokens or (each.usd and not each.unpriced_calls) for each in used
    )
    costs = [float(score.usage.usd if priced else score.usage.tokens) / score.runs for score in scores]
    most = max(costs, default=0) * 1.15 or 1

    def y(rate: float) -> float:
        return round(300 - 280 * rate, 1)

    title = f"Pass rate against {'cost' if priced else 'tokens'} a run"
    parts = [f'<text x="350" y="345" text-anchor="middle">{title}</text>']
    for quarter in (0, 0.25, 0.5, 0.75, 1):
        cost = f"${Decimal(f'{most * quarter:.3g}'):f}" if priced else f"{most * quarter:,.0f}"
        parts.append(
            f'<line x1="50" x2="650" y1="{y(quarter)}" y2="{y(quarter)}"/>'
            f'<text x="42" y="{y(quarter) + 4}" text-anchor="end">{quarter:.0%}</text>'
            f'<text x="{50 + 600 * quarter}" y="320" text-anchor="middle">{cost}</text>'
        )
    for score, spent in zip(scores, costs, strict=True):
        x, (low, high), at = round(50 + 600 * spent / most, 1), map(y, score.interval), y(score.pass_rate)
        label = f'x="{x - 10}" text-anchor="end"' if x > 350 else f'x="{x + 10}"'
        parts.append(
            f'<line class="mark" x1="{x}" x2="{x}" y1="{low}" y2="{high}"/>'
            f'<circle class="mark" cx="{x}" cy="{at}" r="5"/>'
            f'<text {label} y="{at - 6}">{_text(score.variant)}</text>'
        )
    return f'<svg viewBox="0 0 700 350" role="img" aria-label="Pass rate against cost">{"".join(parts)}</svg>'
