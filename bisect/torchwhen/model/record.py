"""The base of every value that is written as JSON."""

import json
import math
from typing import Self

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def having(self, **fields: object) -> Self:
        """A copy with these fields replaced."""
        return self.model_copy(update=fields)

    def to_json(self) -> str:
        # pydantic's own JSON refuses lone surrogates, and turns infinity into an unreadable null.
        return json.dumps(_finite(self.model_dump()), indent=1)


def _finite(value: object) -> object:
    """JSON has no infinity or NaN. As strings, pydantic reads them back."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_finite(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
