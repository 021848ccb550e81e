"""Naming the way in which rows were made."""

from typing import Any


def recipe_with(base: str, **options: Any) -> str:
    """The base, then each option that was given.

    Args:
        base: The builder's own version of its steps, such as "1".
        **options: The options that change the rows. None stands for one that was not given.

    Examples:
        >>> recipe_with("1", threshold=0.5, background=None)
        '1,threshold=0.5'
    """
    return ",".join([base, *(f"{name}={value}" for name, value in options.items() if value is not None)])
