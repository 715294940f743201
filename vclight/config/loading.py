"""Reading and writing YAML configs and presets, and overriding them with flags."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.scalarstring import SingleQuotedScalarString

from vclight.config.base import (
    AMBIGUOUS_TEXT,
    THOUSANDS_WITH_PERIOD,
    AmbiguousFloat,
    Settings,
    UnquotedText,
    flatten_dict,
)
from vclight.config.validation import format_validation_error
from vclight.utils.errors import VclightError, format_suggestion
from vclight.utils.files import validate_version

# YAML parses a name such as 0.6 as a number.
CoercedStr = Annotated[str, BeforeValidator(lambda name: str(name) if isinstance(name, int | float) else name)]

CONFIG_VERSION = 2
MAX_YAML_BYTES = 1_000_000
MAX_YAML_ENTRIES = 200_000
DEFAULT_PRESET = "sidewalk"

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel carries conf/ inside the package; a checkout has it beside the package.
CONF_DIRECTORY = (
    _PACKAGE_DIRECTORY / "conf" if (_PACKAGE_DIRECTORY / "conf").is_dir() else _PACKAGE_DIRECTORY.parent / "conf"
)


def list_presets(directory: Path = CONF_DIRECTORY) -> dict[str, Path]:
    """Return the YAML files in `directory` by name, without the suffix."""
    return {path.stem: path for path in sorted(directory.glob("*.yaml"))}


class _Constructor(SafeConstructor):
    """Marks the scalars whose meaning depends on the type of their setting."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        if type(value) is str and not node.style and AMBIGUOUS_TEXT.fullmatch(value):
            return UnquotedText(value)
        if type(value) is float and THOUSANDS_WITH_PERIOD.fullmatch(node.value):
            return AmbiguousFloat(value)
        return value


def parse_yaml(source: Path | str) -> Any:
    """Parse the file or text `source` as YAML 1.2, in which `1e-5` is a number and a duplicate key is an error.

    The safe loader constructs only plain values, so no code runs.
    """
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        values = yaml.load(source)
        is_too_large = any(islice(_iterate_entries(values), MAX_YAML_ENTRIES, None))
    except RecursionError:
        is_too_large = True
    except YAMLError as error:
        detail = " ".join(str(error).split("To suppress")[0].split())
        if isinstance(source, Path) and "\N{NO-BREAK SPACE}".encode() in source.read_bytes():
            detail += ". It contains no-break spaces (U+00A0). Replace them with ordinary spaces."
        raise VclightError(f"{source} is not valid YAML: {detail}") from None
    if is_too_large:
        raise VclightError(
            f"{source} is nested too deeply, or expands to over {MAX_YAML_ENTRIES:,} entries. Simplify it."
        )
    return values


def _iterate_entries(value: Any) -> Iterator[bool]:
    """Yield True for each node in `value`, lazily: with aliases, a few lines can expand to billions of nodes."""
    yield True
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        yield from _iterate_entries(child)


def write_config(settings: Settings, stream: Any) -> None:
    """Write `settings`, except `out` and `resume`, to the text `stream` as YAML that `--config` reads."""
    values = settings.model_dump(mode="json", exclude={"out", "resume"})
    YAML().dump({"version": CONFIG_VERSION} | _cast_ambiguous_text(values, SingleQuotedScalarString), stream)


def _cast_ambiguous_text(value: Any, text_type: type[str]) -> Any:
    if isinstance(value, dict):
        return {key: _cast_ambiguous_text(item, text_type) for key, item in value.items()}
    if isinstance(value, list):
        return [_cast_ambiguous_text(item, text_type) for item in value]
    return text_type(value) if isinstance(value, str) and AMBIGUOUS_TEXT.fullmatch(value) else value


def find_yaml(name: str, presets: Mapping[str, Path], kind: str) -> Path:
    """Return the entry `name` of `presets`, or else the file at that path. `kind` is a plural noun for errors."""
    path = presets.get(name, Path(name).expanduser())
    if not path.is_file():
        raise VclightError(
            f"{name} is neither a file nor one of vclight's {kind}.{format_suggestion(name, presets)} "
            f"The {kind} are {', '.join(presets)}."
        )
    return path


def read_yaml(path: Path, version: int) -> dict[str, Any]:
    """Read the mapping at `path`. Its optional `version` key, which is removed, must be at most `version`."""
    if path.stat().st_size > MAX_YAML_BYTES:
        raise VclightError(f"{path} is larger than {MAX_YAML_BYTES:,} bytes. Check that it is the right file.")
    values = parse_yaml(path)
    if not isinstance(values, dict):
        raise VclightError(f"{path} contains no settings. Write one on each line, as `name: value`.")
    validate_version(path, values.pop("version", version), version)
    return values


def read_document[M: BaseModel](path: Path, version: int, schema: type[M]) -> M:
    """Read the YAML file at `path`, of format `version` or earlier, and validate it against `schema`."""
    try:
        return schema.model_validate(read_yaml(path, version))
    except ValidationError as error:
        raise VclightError(f"{path}: {format_validation_error(error, schema)}") from None


def read_config(name: str) -> dict[str, Any]:
    """Return the values of the preset or YAML file `name`, by dotted key."""
    return flatten_dict(read_yaml(find_yaml(name, list_presets(), "presets"), CONFIG_VERSION))


def read_run_config(run_directory: Path) -> dict[str, Any]:
    """Return the settings that the run in `run_directory` stored, by dotted key."""
    if not (run_directory / "config.yaml").is_file():
        raise VclightError(f"{run_directory} is not a run: it has no config.yaml. Pass a run's output directory.")
    # Release 0.1.0 stored no adapter_version, and did not quote ambiguous text.
    return {"env.adapter_version": 1} | _cast_ambiguous_text(read_config(str(run_directory / "config.yaml")), str)


def resolve_settings[S: Settings](
    schema: type[S], config: str, flags: Mapping[str, Any], shared: Mapping[str, Any] | None = None
) -> S:
    """Merge `config`, `shared` and `flags`, in order of increasing precedence, and validate them.

    Args:
        schema: The settings class.
        config: The name of a preset, or the path of a YAML file.
        flags: Values by dotted key. An inactive one is an error, as is one in a user's `config` file.
        shared: Values by dotted key that apply to many runs, and so may be inactive in this one.
    """
    config_values = read_config(config)
    values = config_values | dict(shared or {}) | dict(flags)
    settings = schema.parse(values)
    explicit_keys = list(flags)
    if config not in list_presets():
        # A setting that only a flag deactivates, as --smann does a stored run's model.*, is no error in the file.
        config_settings = schema.parse(config_values)
        defaults = schema().to_flat_dict()
        explicit_keys += [
            key
            for key, value in config_settings.to_flat_dict().items()
            if value != defaults.get(key) and config_settings.get_inactive_reason(key)
        ]
    settings.validate_active(explicit_keys)
    return schema.parse_active(values)
