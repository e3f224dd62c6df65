"""A dataclass with keyword fields, which Python 3.9 lacks."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import dataclass_transform

    @dataclass_transform(kw_only_default=True)
    class Record:
        """Its defaults must be immutable."""

else:

    class Record:
        def __init__(self, **fields):
            vars(self).update(fields)
