"""Find shapes in sensor streams, exactly and live."""

from shapewatch.checkpoint import load, save  # noqa: F401
from shapewatch.events import Event, Gap  # noqa: F401
from shapewatch.operators.alerts import *  # noqa: F403
from shapewatch.operators.discords import *  # noqa: F403
from shapewatch.operators.join import *  # noqa: F403
from shapewatch.operators.match import *  # noqa: F403
from shapewatch.operators.snippets import *  # noqa: F403
from shapewatch.results import Result  # noqa: F401
