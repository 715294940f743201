"""Custom components, named as `module:Class`. A name from a stored file is imported only if the user allows it."""

import inspect
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from vclight.utils.errors import VclightError, get_first_line

COMPONENT_NAME_PATTERN = r"^[\w.]+:[\w.<>]+$"


def import_component(name: str) -> Any:
    """Import and return the object that `name`, of the form `module:attribute`, refers to."""
    module, _, attribute_name = name.partition(":")
    try:
        return getattr(import_module(module), attribute_name)
    except (ImportError, AttributeError) as error:
        raise VclightError(
            f"{name} cannot be imported: {get_first_line(error)}. "
            "Run from the module's directory, or add it to PYTHONPATH."
        ) from error


def build_component(name: str, kwargs: Mapping[str, Any], *args: Any) -> Any:
    """Import `name` and call it with vclight's positional `args` and the user's `kwargs`."""
    factory = import_component(name)
    try:
        inspect.signature(factory).bind(*args, **kwargs)
    except TypeError as error:
        raise VclightError(f"{name} cannot be built: {get_first_line(error)}. Check its arguments.") from None
    return factory(*args, **kwargs)


def get_component_name(component: object) -> str:
    """Return the `module:Class` name of the type of `component`."""
    return f"{type(component).__module__}:{type(component).__qualname__}"


def validate_import_allowed(name: str | None, allow: str | None, source: str | Path) -> None:
    """Raise unless the user allows the import of `name`.

    Args:
        name: A `module:attribute` name from a stored file. None, or a name without a colon, imports nothing.
        allow: The allowed names or modules, separated by commas.
        source: The stored file or run, for the error message.
    """
    allowed_names = (allow or "").replace(" ", "").split(",")
    if name and ":" in name and {name, name.partition(":")[0]}.isdisjoint(allowed_names):
        raise VclightError(
            f"{source} names {name!r}, and importing that runs its code. "
            f"If you trust it, add --allow={name} (allow=... in Python)."
        )
