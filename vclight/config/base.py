"""Typed settings, addressed by dotted keys such as `ppo.total_steps`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from vclight.config.validation import format_validation_error
from vclight.utils.errors import VclightError, format_suggestion

AMBIGUOUS_TEXT = re.compile(r"(?i:yes|no|on|off)|None|[+-]?\d[\d.]*(,[\d.]+)+")
THOUSANDS_WITH_PERIOD = re.compile(r"[1-9]\d{0,2}\.000")


class UnquotedText(str):
    """An unquoted YAML scalar that matches AMBIGUOUS_TEXT: text in YAML 1.2, but seldom meant as text."""


class AmbiguousFloat(float):
    """A YAML number such as 100.000, whose period may be a thousands separator."""


class Settings(BaseModel):
    """An immutable group of settings. The docstring of each field is its `--help` text."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def get_fields(cls) -> dict[str, FieldInfo]:
        """Return the field of every setting by dotted key, including those of nested groups."""
        fields: dict[str, FieldInfo] = {}
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Settings):
                fields |= {f"{name}.{key}": child for key, child in field.default.get_fields().items()}
            else:
                fields[name] = field
        return fields

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, which may have nested or dotted keys.

        Raises:
            VclightError: A setting is unknown or invalid. The message names it.
        """
        flat_values = flatten_dict(values)
        fields = cls.get_fields()
        dict_prefixes = tuple(f"{key}." for key, field in fields.items() if get_origin(field.annotation) is dict)
        for key, value in flat_values.items():
            if key not in fields and not key.startswith(dict_prefixes):
                raise VclightError(f"There is no setting {key}.{format_suggestion(key, fields)} See --help.")
            flat_values[key] = _resolve_ambiguity(key, value, fields.get(key))
        try:
            return cls.model_validate(_unflatten_dict(flat_values))
        except ValidationError as error:
            raise VclightError(format_validation_error(error, cls)) from None

    @classmethod
    def parse_active(cls, values: Mapping[str, Any]) -> Self:
        """Like `parse`, but reset the inactive settings in `values` to their defaults."""
        settings = cls.parse(values)
        return cls.parse(
            {key: value for key, value in flatten_dict(values).items() if not settings.get_inactive_reason(key)}
        )

    def to_flat_dict(self) -> dict[str, Any]:
        """Return the JSON-compatible value of every setting by dotted key."""
        return flatten_dict(self.model_dump(mode="json"))

    def get_inactive_settings(self) -> dict[str, str]:
        """Map each setting or group that the other settings make ineffective to the reason.

        A reason completes the sentence "KEY has no effect ...". Subclasses override this to add their own.
        """
        reasons: dict[str, str] = {}
        for name, group in self:
            if isinstance(group, Settings):
                reasons |= {f"{name}.{key}": reason for key, reason in group.get_inactive_settings().items()}
        return reasons

    def get_inactive_reason(self, key: str) -> str | None:
        """Return why the setting at the dotted `key`, or its group, is inactive. None if it is active."""
        reasons = self.get_inactive_settings()
        return next((reason for prefix, reason in reasons.items() if f"{key}.".startswith(f"{prefix}.")), None)

    def validate_active(self, keys: Iterable[str]) -> Self:
        """Raise if any of the dotted `keys`, which the user set explicitly, is inactive. Return `self`."""
        for key in keys:
            if reason := self.get_inactive_reason(key):
                raise VclightError(f"{key} has no effect {reason}. Remove it.")
        return self


def _resolve_ambiguity(key: str, value: Any, field: FieldInfo | None) -> Any:
    """Convert or reject an ambiguous `value`. `field` is None for an untyped key such as `env.kwargs.x`."""
    if isinstance(value, list):
        return [_resolve_ambiguity(key, item, field) for item in value]
    if isinstance(value, dict):
        return {name: _resolve_ambiguity(key, item, field) for name, item in value.items()}
    if isinstance(value, UnquotedText) and value == "None":
        return None
    if isinstance(value, UnquotedText) and field is None:
        raise VclightError(
            f"{key} is {value}, which YAML reads as text. Write true, false, a number such as 0.5 or 1000, "
            "or a list in [ ]. If it is text, put it in quotes."
        )
    is_integer = field and int in (field.annotation, *get_args(field.annotation))
    text = f"{value:.3f}" if isinstance(value, AmbiguousFloat) else str(value)
    if is_integer and THOUSANDS_WITH_PERIOD.fullmatch(text):
        raise VclightError(f"{key} is {text}, which is ambiguous. Write {text[:-4]} or {text.replace('.', '')}.")
    return float(value) if isinstance(value, AmbiguousFloat) else value


def flatten_dict(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert the nested `values` to dotted keys that start with `prefix`. Raise if a key occurs twice."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        children = flatten_dict(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
        if duplicate_keys := flat.keys() & children.keys():
            raise VclightError(f"{min(duplicate_keys)} is set twice. Keep one of the two.")
        flat |= children
    return flat


def _unflatten_dict(values: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in values.items():
        *groups, name = key.split(".")
        parent = nested
        for group in groups:
            if not isinstance(parent := parent.setdefault(group, {}), dict):
                raise VclightError(f"{key} is set, and so is {group} as a whole. Keep one of the two.")
        parent[name] = value
    return nested
