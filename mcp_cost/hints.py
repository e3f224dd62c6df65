"""What the enforcing path needs of `typing` and `dataclasses`.

A command hook is a new process for every tool call. Importing those two, and their compiling of
each class, would slow it measurably (docs/benchmarks.md). Type checkers see the real ones.
"""

from collections import namedtuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO, NamedTuple, dataclass_transform

    @dataclass_transform(kw_only_default=True)
    class Record:
        """A dataclass with keyword fields, whose defaults must be immutable."""

else:
    Any = BinaryIO = object

    class Record:
        def __init__(self, **fields):
            vars(self).update(fields)

    class _Tuple(type):
        def __new__(cls, name, bases, body):
            if not bases:
                return super().__new__(cls, name, bases, body)
            fields = super().__new__(cls, name, (), body).__annotations__
            defaults = [body.pop(field) for field in fields if field in body]
            record = namedtuple(name, fields, defaults=defaults, module=body["__module__"])
            for attribute, value in body.items():
                if attribute == "__doc__" or not attribute.startswith("__"):
                    setattr(record, attribute, value)
            return record

    class NamedTuple(metaclass=_Tuple):
        pass


__all__ = ["TYPE_CHECKING", "Any", "BinaryIO", "NamedTuple", "Record"]
