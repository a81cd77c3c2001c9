"""Who won a comparison, in plain words, and what sets the systems apart."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence

from rcore_jax.evaluation.comparison import System, are_judged, differing_settings
from rcore_jax.evaluation.ranking import Ranking
from rcore_jax.report.notices import trained_on_notice
from rcore_jax.report.typesetting import Heading, Table
from rcore_jax.report.verdict import verdict


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A comparison's result in one sentence, and then its margin and its caveats."""

    title: str
    details: list[str]


def outcome(ranking: Ranking) -> Outcome:
    """Says who won, or that it is too close to call, and by how much the best system leads."""
    best, *others = ranking.systems
    if not others:
        return Outcome(f"{best.name} has nothing to be compared with.", [])
    # The rival is the one that it is least sure to beat.
    lower_bounds = [lead.low for lead in ranking.leads]
    closest = lower_bounds.index(min(lower_bounds))
    rival, lead = others[closest], ranking.leads[closest]
    is_judged = are_judged(ranking.systems)
    if not ranking.winner:
        where = " in the test of composition" if is_judged else ""
        title = f"No clear winner{where}: {best.name} and {rival.name} are too close to call."
    elif is_judged:
        title = f"{best.name} wins the test of composition."
    else:
        title = f"{best.name} wins."
    metric = ranking.metric if is_judged else "accuracy on the tested clips"
    details = [
        f"{best.name} leads {rival.name} by {lead.value:z.1f} points of {metric} "
        f"(95% interval: {lead.low:z.1f} to {lead.high:z.1f})."
    ]
    most_accurate = max(ranking.systems, key=lambda system: system.mean("shipped.accuracy") or 0)
    if most_accurate is not best and best.mean("shipped.accuracy") is not None:
        details.append(
            f"But {most_accurate.name} has the highest accuracy to expect, by an untested margin."
        )
    details += _caveats(ranking.systems)
    return Outcome(title, details)


def settings(systems: Sequence[System]) -> Table | None:
    """Returns a table with a row for each setting in which the systems differ, if there is any."""
    rows = []
    for name, values in differing_settings(systems).items():
        row = [name]
        row += values
        rows.append(row)
    if not rows:
        return None
    headings = [Heading("", "Setting")] + [Heading("", system.name) for system in systems]
    return Table("Settings that differ", headings, rows)


def verdicts(system: System) -> list[tuple[str | None, str, int]]:
    """Returns the kind and the label of each verdict that its seeds got, and how many got it."""
    given = [verdict(run.metrics) for run in system.runs]
    counts = collections.Counter((each.kind, each.label) for each in given if each)
    return [(kind, label, seeds) for (kind, label), seeds in counts.most_common()]


def _caveats(systems: Sequence[System]) -> Iterator[str]:
    """Yields sentences on what the lead's interval covers, and on what may have flattered it."""
    if all(len(system.runs) > 1 for system in systems):
        yield "The interval allows for other clips and for other seeds."
    else:
        yield "The interval allows for other clips, but one seed cannot say what others would do."
    digests = {run.clips_digest for system in systems for run in system.runs}
    if len(digests) > 1:
        yield "Some were cross-validated on fewer tests, so the lead is on those that all share."
    for system in systems:
        if any("at_even_share" in run.metrics for run in system.runs):
            yield f"{system.name}: its figures are at the --new_share that it was evaluated with."
        for run in system.runs:
            notice = trained_on_notice(run.metrics)
            if notice:
                yield f"{system.name}: {notice}"
                break
