"""Label sets and small builders of PromQL.

Every query aggregates to the daemon's own labels before it joins, so the labels that a scrape adds
(job, instance, pod) never matter, and a pod that was replaced stays the same node.
"""

from textwrap import indent

RAIL = "device, port"
PORT = f"node, {RAIL}"
PORT_PROBE = f"{PORT}, probe"
"""All that a deadline or an objective is known by at both levels of detail."""
LINK = f"{PORT}, peer, peer_device, peer_port, zone, peer_zone"
"""A directed pair of ports, whatever probes run on it."""
PAIR = f"{LINK}, probe"

WIDTH = 100


def join(*parts: str) -> str:
    """Labels or matchers as one list, without the empty ones."""
    return ", ".join(part for part in parts if part)


def select(metric: str, *matchers: str) -> str:
    """A selector, with no braces if it has no matchers."""
    return f"{metric}{{{join(*matchers)}}}" if any(matchers) else metric


def nest(head: str, body: str, tail: str = "") -> str:
    """A call or a bracket, on one line if that fits."""
    line = f"{head}({body}{tail})"
    if len(line) <= WIDTH and "\n" not in line:
        return line
    return f"{head}(\n{indent(body + tail, '  ')}\n)"


def by(operator: str, labels: str, body: str) -> str:
    """An aggregation."""
    return nest(f"{operator} by ({labels}) " if labels else operator, body)


def lines(*parts: str) -> str:
    """Operands with their operators, one to a line."""
    return "\n".join(parts)


def either(*parts: str) -> str:
    """The union, in brackets. Of series with the same labels, the first wins."""
    return nest("", "\nor\n".join(parts))


def copy(body: str, **sources: str) -> str:
    """Sets each label to the value of another."""
    for label, source in sources.items():
        body = f'label_join({body}, "{label}", "", "{source}")'
    return body


def tag(body: str, label: str, value: str) -> str:
    """Sets a label."""
    return f'label_replace({body}, "{label}", "{value}", "", "")'


def default(body: str, label: str, value: str) -> str:
    """Sets a label where it is empty."""
    return f'label_replace({body}, "{label}", "{value}", "{label}", "")'
