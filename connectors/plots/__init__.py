"""Pictures of results."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shapewatch.arguments import whole
from shapewatch.connectors.plots import pictures
from shapewatch.connectors.plots.trace import Trace
from shapewatch.operators.alerts import Alerts
from shapewatch.operators.discords import Discords
from shapewatch.operators.match import Matches
from shapewatch.operators.pairs import Pairs
from shapewatch.regimes import Snippets
from shapewatch.results import Result

__all__ = ["plot"]


def plot(
    result: Result, series: Any, b: Any = None, *, first: int = 0, ax: Axes | None = None
) -> Figure:
    """Draw a result on the series that was searched, and return the figure.

    Parameters
    ----------
    result
        Of `discords`, `match`, `snippets`, `join` or `alerts`, or of their operators.
    series, b
        The series, and for a join the second one. A pandas Series lends its name and times.
    first
        The position of the series' first point, if the earlier points of a stream are gone.
    ax
        Draw just the series and its marks on these axes, rather than a new pyplot figure.
    """
    first = whole("first", first, least=0)
    return draw(result, [Trace(each, first=first) for each in (series, b) if each is not None], ax)


def draw(result: Result, traces: list[Trace], ax: Axes | None = None) -> Figure:
    match result, traces:
        case Discords(), [trace]:
            return pictures.draw_discords(result, trace, ax)
        case Matches(), [trace]:
            return pictures.draw_matches(result, trace, ax)
        case Snippets(), [trace]:
            return pictures.draw_snippets(result, trace, ax)
        case Alerts(), [trace]:
            return pictures.draw_alerts(result, trace, ax)
        case Pairs(), [a, b]:
            return pictures.draw_pairs(result, a, b, ax)
    raise TypeError(
        "plot takes the result of a search and its series, or of a join and both its series; "
        f"not {type(result).__name__} and {len(traces)} series"
    )
