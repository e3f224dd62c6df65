"""What the enforcing path needs of `typing`.

A command hook is a new process for every tool call. Importing `typing`, and its compiling of each
field's annotation, would be a fifth of that process's time. Type checkers see the real ones.
"""

from collections import namedtuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO, NamedTuple
else:
    Any = BinaryIO = object

    class _Record(type):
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

    class NamedTuple(metaclass=_Record):
        pass


__all__ = ["TYPE_CHECKING", "Any", "BinaryIO", "NamedTuple"]
