"""A model's structural schema: the form of OpenAPI that a CRD takes."""

from functools import cache
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from crds.kinds import Body
from crds.meta import Model

_MEANINGLESS = ("title", "$defs", "propertyNames")


class _Generator(GenerateJsonSchema):
    def default_schema(self, schema: Any) -> Body:
        # Only the defaults marked `stored` belong in the object.
        return self.generate_inner(schema["schema"])

    def nullable_schema(self, schema: Any) -> Body:
        # The API server drops a null in a field that is not nullable, which is what absent means.
        return self.generate_inner(schema["schema"])


@cache
def schema_of(model: type[Model]) -> Body:
    """The result is shared: do not change it."""
    schema = model.model_json_schema(schema_generator=_Generator)
    return _structural(schema, schema.get("$defs", {}))


def _structural(given: Body, definitions: Body) -> Body:
    schema = {keyword: value for keyword, value in given.items() if keyword not in _MEANINGLESS}
    if reference := schema.pop("$ref", None):
        return _structural(definitions[reference.rpartition("/")[2]] | schema, definitions)
    for values in schema.pop("patternProperties", {}).values():
        schema["additionalProperties"] = values
    for keyword in ("items", "additionalProperties"):
        if isinstance(inner := schema.pop(keyword, None), dict):
            schema[keyword] = _structural(inner, definitions)
    if "properties" in schema:
        schema["properties"] = {
            name: _structural(field, definitions) for name, field in schema["properties"].items()
        }
    return schema
