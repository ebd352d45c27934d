"""The dashboards."""

from ..grafana import Json
from . import change, fleet, pair, slo


def every() -> dict[str, Json]:
    """Each by the name of its file."""
    return {board["uid"]: board for board in (it.board() for it in (slo, fleet, pair, change))}
