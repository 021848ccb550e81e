"""How a dataset's few-shot episodes are drawn, as its manifest records it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Protocol:
    """Which images serve as queries and supports, by split and by least foreground pixels."""

    query_split: str
    support_split: str
    query_floor: int = 0
    support_floor: int = 1
    # Supports never share the query's value of `Scoring.group`.
    other_groups: bool = False
