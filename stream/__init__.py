"""Find shapes in sensor streams, exactly and live."""

from shapewatch.checkpoint import load, save
from shapewatch.events import Event, Gap
from shapewatch.operators.alerts import Alert, AlertOperator, Alerts, Stuck, alerts
from shapewatch.operators.base import Operator
from shapewatch.operators.discords import DiscordOperator, Discords, discords
from shapewatch.operators.join import JoinOperator, join
from shapewatch.operators.match import Match, Matches, MatchOperator, match, warping_path
from shapewatch.operators.pairs import Overflow, Pair, Pairs
from shapewatch.operators.segments import extrema
from shapewatch.operators.snippets import SnippetOperator, Snippets, snippets
from shapewatch.regimes import Regimes
from shapewatch.results import Result

__all__ = [
    "Alert",
    "AlertOperator",
    "Alerts",
    "DiscordOperator",
    "Discords",
    "Event",
    "Gap",
    "JoinOperator",
    "Match",
    "MatchOperator",
    "Matches",
    "Operator",
    "Overflow",
    "Pair",
    "Pairs",
    "Regimes",
    "Result",
    "SnippetOperator",
    "Snippets",
    "Stuck",
    "alerts",
    "discords",
    "extrema",
    "join",
    "load",
    "match",
    "save",
    "snippets",
    "warping_path",
]
