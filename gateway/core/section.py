"""The base of the config and of each of its sections, and the types of value that several share.

Pydantic checks whatever a user wrote, in `validated`. Importing it takes longer than replaying a small capture, so a
section is a standard dataclass, and its rules are markers that need pydantic only once it asks for their schema.
"""

from collections.abc import Callable
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NoReturn, TypeVar, dataclass_transform

from gateway.core.durations import seconds_in

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler, TypeAdapter

T = TypeVar("T")


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
class Section:
    """Each subclass is a frozen dataclass. They share these methods, which `dataclass` would compile for each.

    The constructor takes values as they are. Use `validated` for those from outside.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    def __init_subclass__(cls) -> None:
        dataclass(kw_only=True, init=False, repr=False, eq=False)(cls)

    def __init__(self, **values: Any) -> None:
        for key in fields(self):
            if key.name in values:
                vars(self)[key.name] = values.pop(key.name)
            elif key.default_factory is not MISSING:
                vars(self)[key.name] = key.default_factory()
            elif key.default is not MISSING:
                vars(self)[key.name] = key.default
            else:
                raise TypeError(f"{type(self).__name__} needs {key.name}")
        if values:
            raise TypeError(f"{type(self).__name__} has no {', '.join(values)}")
        self.__post_init__()

    def __post_init__(self) -> None:
        """Raise ValueError if the values do not fit together."""

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is frozen")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def __repr__(self) -> str:
        shown = (f"{key.name}={getattr(self, key.name)!r}" for key in fields(self) if key.repr)
        return f"{type(self).__name__}({', '.join(shown)})"


@cache
def adapter(kind: type[T]) -> "TypeAdapter[T]":
    """Pydantic's reader and writer of a type."""
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def validated(kind: type[T], values: object) -> T:
    """Raises pydantic's ValidationError, which is a ValueError."""
    return adapter(kind).validate_python(values)  # type: ignore[arg-type, no-any-return]


class Limits:
    """In `Annotated`: the constraints of pydantic's `Field`, such as `ge` and `max_length`."""

    def __init__(self, **limits: Any) -> None:
        self.limits = limits

    def __get_pydantic_core_schema__(self, source: Any, handler: "GetCoreSchemaHandler") -> Any:
        import pydantic

        return handler(Annotated[source, pydantic.Field(**self.limits)])


class Before:
    """In `Annotated`: a function that gets the value as it was written, and returns it or raises ValueError."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def __get_pydantic_core_schema__(self, source: Any, handler: "GetCoreSchemaHandler") -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(self.function, handler(source))


class After:
    """In `Annotated`: a function that gets the value once it has its type, and returns it or raises ValueError."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def __get_pydantic_core_schema__(self, source: Any, handler: "GetCoreSchemaHandler") -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(self.function, handler(source))


def _absolute(path: Path) -> Path:
    if not path.is_absolute():
        raise ValueError("should be an absolute path")
    return path


File = Annotated[Path, After(_absolute)]
Seconds = Annotated[int, Before(seconds_in)]  # a duration
OneOrMore = Before(lambda value: [value] if isinstance(value, str) else value)
