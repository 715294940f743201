"""Pydantic's validation errors as one-line messages."""

import reprlib

from pydantic import BaseModel, ValidationError

from vclight.utils.errors import format_suggestion

_format_value = reprlib.Repr(maxlevel=2, maxstring=200).repr


def format_validation_error(error: ValidationError, schema: type[BaseModel]) -> str:
    """Describe one failure in `error`, from validating `schema`, by its dotted key and its value."""
    # An unknown key comes first: if it is a misspelling, it also explains a missing key.
    details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
    key = ".".join(map(str, details["loc"]))
    match details["type"]:
        case "value_error":
            return str(details["ctx"]["error"])
        case "missing":
            return f"{key} is required. Add it."
        case "extra_forbidden":
            suggestion = format_suggestion(str(details["loc"][-1]), _list_field_names(schema))
            return f"Unknown key {key}.{suggestion or ' Remove it.'}"
        case _:
            return f"{key} cannot be {_format_value(details['input'])}. {details['msg']}."


def _list_field_names(schema: type[BaseModel]) -> set[str]:
    json_schema = schema.model_json_schema()
    models = (json_schema, *json_schema.get("$defs", {}).values())
    return {name for model in models for name in model["properties"]}
