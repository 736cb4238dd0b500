"""The JSON Schema of what `matrix` and `bisect` print, made from the models that print it."""

import json
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from torchwhen.model.record import Record
from torchwhen.model.results import Matrix, Verdict

PUBLISHED: dict[str, type[Record]] = {"matrix.schema.json": Matrix, "bisect.schema.json": Verdict}


class _AsPrinted(GenerateJsonSchema):
    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return {"anyOf": [{"type": "number"}, {"enum": ["Infinity", "-Infinity", "NaN"]}]}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # it would only repeat the field's name


def schema_json(model: type[Record]) -> str:
    schema = model.model_json_schema(schema_generator=_AsPrinted)
    return json.dumps({"$schema": _AsPrinted.schema_dialect, **schema}, indent=1) + "\n"


if __name__ == "__main__":
    for name, published in PUBLISHED.items():
        Path("docs", name).write_text(schema_json(published))
