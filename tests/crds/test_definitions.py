from pathlib import Path

import pytest
import yaml

import crds
from crds import kinds
from crds.definitions import definition, files
from crds.registry import MODELS
from tests.support.resources import kueue_examples, problems_of, workload

FOLDER = Path(crds.__file__).parent
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
OURS = [kind for kind in MODELS if kind.group == kinds.KUEUE_GROUP]
TEMPLATE = ".spec.podSets[].template"


def served(crd):
    return next(version for version in crd["spec"]["versions"] if version["storage"])


def kueue_crd(shared, kind):
    return yaml.load((shared / f"kueue/crds/{kind.group}_{kind.plural}.yaml").read_bytes(), LOADER)


def fields(schema, path=""):
    yield path, schema
    if "items" in schema:
        yield from fields(schema["items"], f"{path}[]")
    if path != TEMPLATE:
        for name, inner in schema.get("properties", {}).items():
            yield from fields(inner, f"{path}.{name}")


def fields_of(crd):
    return dict(fields(served(crd)["schema"]["openAPIV3Schema"]))


def test_the_files_match_the_models():
    on_disk = {p.relative_to(FOLDER).as_posix(): p.read_text("utf-8") for p in FOLDER.rglob("*.yaml")}
    assert on_disk == files(), "run: python -m crds.definitions"


@pytest.mark.parametrize("kind", [*OURS, kinds.QUEUE_POLICY], ids=lambda kind: kind.name)
def test_every_field_is_described(kind):
    obvious = (".apiVersion", ".kind", ".metadata", "[]")
    found = fields_of(definition(kind))
    assert [path for path in found if "description" not in found[path] and not path.endswith(obvious)] == []


@pytest.mark.parametrize("kind", OURS, ids=lambda kind: kind.name)
def test_the_fields_are_those_of_kueue(shared, kind):
    our_crd, their_crd = definition(kind), kueue_crd(shared, kind)
    ours, theirs = fields_of(our_crd), fields_of(their_crd)
    assert ours.keys() == theirs.keys()
    for path, field in theirs.items():
        for keyword in ("type", "x-kubernetes-list-map-keys"):
            assert ours[path].get(keyword) == field.get(keyword), path
        assert ours[path].get("default", "") == field.get("default", ""), path
        if "enum" in field:
            assert set(ours[path]["enum"]) == set(field["enum"]), path
        assert set(ours[path].get("required", ())) <= {"spec", *field.get("required", ())}, path
    assert our_crd["spec"]["names"] == their_crd["spec"]["names"]
    assert served(our_crd).get("selectableFields") == served(their_crd).get("selectableFields")


def test_no_real_pod_field_is_taken_for_a_typo(shared):
    def filled(schema):
        if "items" in schema:
            return [filled(schema["items"])]
        return {name: filled(inner) for name, inner in schema.get("properties", {}).items()}

    template = filled(fields_of(kueue_crd(shared, kinds.WORKLOAD))[TEMPLATE])
    assert "image" in template["spec"]["containers"][0]
    assert [
        p.field for p in problems_of(workload({"template": template})) if "known field" in p.problem
    ] == []


def test_kueues_examples_are_valid(shared):
    examples = kueue_examples(shared)
    assert len(examples) > 20
    assert [str(problem) for example in examples for problem in problems_of(example)] == []
