"""DRA devices as quota and as room on nodes."""

import json
import random

import pytest
import yaml

from admission.devices import pools
from admission.reasons import Code
from crds.configuration import load_configuration
from placement.cluster import Layer
from tests.support.builders import (
    GPU,
    HOST,
    RACK,
    annotated,
    flavor,
    manifest,
    node,
    placed_flavor,
    pod,
    pod_set,
    queue,
    workload,
)
from tests.support.shared import shared_folder
from tests.support.world import World

API, DRIVER = "resource.k8s.io/v1", "gpu.example.com"
OURS = f'device.driver == "{DRIVER}"'
MAPPINGS = [
    {"name": GPU, "deviceClassNames": ["gpu", "big", "mig"]},
    {"name": "free.example.com/channel", "deviceClassNames": ["channel"]},
]
CONFIG = {"resources": {"deviceClassMappings": MAPPINGS, "excludeResourcePrefixes": ["free.example.com/"]}}


def attribute(test):
    return f'device.attributes["{DRIVER}"].{test}'


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", expression=OURS, **spec):
    return manifest("DeviceClass", name, API, selectors=selectors(expression), **spec)


def device(name, model="small", **fields):
    return {"name": name, "attributes": {"model": {"string": model}}, **fields}


def devices(host, listed, name=None, generation=1, of=1, **spec):
    listed = [device(f"d{i}") for i in range(listed)] if isinstance(listed, int) else listed
    pool = {"name": host, "generation": generation, "resourceSliceCount": of}
    spec = {"driver": DRIVER, "nodeName": host, "pool": pool, "devices": listed, **spec}
    return manifest("ResourceSlice", name or host, API, **spec)


def ask(count=1, of="gpu", **fields):
    return {"name": "r", "exactly": {"deviceClassName": of, "count": count, **fields}}


def template(name="t", request=None):
    return manifest("ResourceClaimTemplate", name, API, spec={"devices": {"requests": [request or ask()]}})


def claim(name="c", request=None, on=None, taken=("d0",), by=None, plural="pods", **result):
    body = manifest("ResourceClaim", name, API, devices={"requests": [request or ask()]})
    if on is None:
        return body
    results = [{"request": "r", "driver": DRIVER, "pool": on, "device": each, **result} for each in taken]
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [on]}]}
    allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [here]}}
    reserved = [{"resource": plural, "name": by}] if by else []
    return body | {"status": {"allocation": allocation, "reservedFor": reserved}}


def using(name="t"):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": name}]}


def naming(name="c"):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}


def group_sharing(body):
    keys = {each["name"]: {"gpu": "key"} for each in body["spec"]["podSets"]}
    return annotated(body, {"muster.dev/shared-claims": json.dumps(keys)})


def unplaced(*objects, quota=8):
    return World(flavor(), *queue("q", quota), device_class(), *objects, config=CONFIG)


def placed(*objects, quota=100, hosts=("a", "b"), classes=None):
    nodes = [node(name, cpu=8) for name in hosts]
    queues = queue("q", quota, within="LowerPriority")
    return World(*placed_flavor(), *queues, *nodes, *(classes or [device_class()]), *objects, config=CONFIG)


def charged(world, name="q"):
    def read():
        world.settle()
        return int(world.status("ClusterQueue", name)["flavorsReservation"][0]["resources"][0]["total"])

    running = read()
    world.restart()
    assert read() == running
    return running


def warning(world, name="w"):
    return world.condition(name, "muster.dev/Unsupported").message


def singles(count, prefix="w", **pod_set_fields):
    return [workload(f"{prefix}{i}", **(pod_set_fields or {"pod": using()})) for i in range(count)]


EITHER = {
    "name": "r",
    "firstAvailable": [
        {"name": "many", "deviceClassName": "gpu", "count": 6},
        {"name": "few", "deviceClassName": "gpu", "count": 2},
    ],
}


@pytest.mark.parametrize(
    ("request_", "charge"),
    [
        pytest.param(ask(2), 4, id="a template is one claim for each pod"),
        pytest.param(ask(allocationMode="All"), 8, id="All costs the fullest node"),
        pytest.param(EITHER, 12, id="firstAvailable costs its dearest alternative"),
        pytest.param(ask(2, adminAccess=True), 0, id="adminAccess is free"),
        pytest.param(ask(of="channel"), 0, id="a class under an excluded name is free"),
    ],
)
def test_quota_for_two_pods(request_, charge):
    supply = devices("a", 4), devices("b", 2), device_class("channel")
    world = unplaced(*supply, template("t", request_), workload("w", count=2, pod=using()), quota=16)
    assert (world.admitted, charged(world)) == (["w"], charge)


@pytest.mark.parametrize(
    ("present", "late", "words"),
    [
        ([], template(), "ResourceClaimTemplate team/t, which does not exist"),
        ([template("t", ask(of="big"))], device_class("big"), "DeviceClass big, which does not exist"),
        ([template("t", ask(-1))], template(), "which is invalid"),
        (
            [template("t", ask(of="x")), device_class("x")],
            device_class("x", extendedResourceName=GPU),
            "deviceClassMappings",
        ),
    ],
)
def test_it_waits_for_what_is_missing(present, late, words):
    world = unplaced(*present, workload("w", pod=using()))
    assert world.reason("w").code == Code.DEVICES_UNKNOWN
    assert words in world.message("w")
    world.create(late)
    assert charged(world) == 1


def test_a_new_slice_wakes_it():
    world = placed(template("t", ask(2)), devices("a", 1), workload("w", pod=using()))
    assert "each pod needs 2 of DeviceClass gpu" in world.message("w")
    world.create(devices("b", 2))
    assert world.hosts("w") == {"b": 1}


@pytest.mark.parametrize(
    ("supply", "fit"),
    [
        pytest.param([devices("a", 3)], 3, id="one pod for each device"),
        pytest.param([devices("a", 3), devices("a", 1, "new", 2)], 1, id="the newest generation counts"),
        pytest.param([devices("a", 3), devices("a", 1, "new", 2, of=2)], 0, id="half a pool gives nothing"),
        pytest.param([devices("a", 3, driver="other")], 0, id="another driver's do not match"),
        pytest.param(
            [
                devices(
                    "a",
                    [
                        device("x", taints=[{"effect": "NoSchedule"}]),
                        device("y", taints=[{"effect": "None"}]),
                    ],
                )
            ],
            1,
            id="a tainted device is left out",
        ),
        pytest.param(
            [devices("a", [device("x", nodeName="b")], nodeName="")], 1, id="a device names its node"
        ),
        pytest.param([devices("a", 3), claim(on="a", by="other")], 2, id="another pod's claim takes room"),
        pytest.param([devices("a", 3), claim(on="a", adminAccess=True)], 3, id="adminAccess takes none"),
    ],
)
def test_room_on_nodes(supply, fit):
    assert len(placed(template(), *supply, *singles(4)).admitted) == fit


@pytest.mark.parametrize(
    ("expression", "fits"),
    [
        (attribute('model == "small"'), True),
        (attribute('model == "big"'), False),
        (attribute('cuda.isGreaterThan(semver("8.10.0"))'), True),
        (attribute('cuda.isLessThan(semver("9.0.0-rc.1"))'), False),
        (f'device.capacity["{DRIVER}"].memory.compareTo(quantity("81920Mi")) == 0', True),
        (f'device.capacity["{DRIVER}"].memory.isGreaterThan(quantity("1Ti"))', False),
        ('!has(device.attributes["other.example.com"].model)', True),
        ('device.attributes["resource.kubernetes.io"].numaNode == 1', True),
    ],
)
def test_request_selectors(expression, fits):
    one = device("x", capacity={"memory": {"value": "80Gi"}})
    one["attributes"] |= {"cuda": {"version": "9.0.0"}, "resource.kubernetes.io/numaNode": {"int": 1}}
    asked = template("t", ask(selectors=selectors(expression)))
    world = placed(devices("a", [one]), asked, workload("w", pod=using()))
    assert (bool(world.admitted), world.condition("w", "muster.dev/Unsupported")) == (fits, None)


@pytest.mark.parametrize("expression", ["device.unheardOf()", "1 +", "1", attribute("absent == 1")])
def test_a_selector_that_cannot_be_evaluated_matches_nothing_and_says_so(expression):
    objects = template(), devices("a", 2), workload("w", pod=using())
    world = placed(*objects, classes=[device_class("gpu", expression)])
    assert not world.admitted
    assert "a selector cannot be evaluated" in warning(world)


def test_each_device_meets_each_expression_once(monkeypatch):
    calls, real = [], pools.verdict
    monkeypatch.setattr(pools, "verdict", lambda *given: calls.append(given) or real(*given))
    world = placed(template(), devices("a", 2), *singles(3))
    world.create(devices("a", 3, generation=2), device_class("big", extendedResourceName=GPU))
    assert (len(calls), len(world.admitted)) == (3, 3)


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([template("t", EITHER), devices("a", 2)], "every alternative but few"),
        ([template(), devices("a", 2, nodeName="", allNodes=True)], "network-attached"),
        ([template("t", ask(capacity={"requests": {"m": "1"}})), devices("a", 1)], "capacity is unsupported"),
    ],
)
def test_what_is_not_modelled_is_admitted_with_a_warning(objects, words):
    world = placed(*objects, workload("w", pod=using()))
    assert world.admitted == ["w"]
    assert words in warning(world)


BIG = [device_class(), device_class("big", attribute('model == "big"'))]
MIXED = devices("a", [device("d0", "big"), device("d1"), device("d2")])


def test_overlapping_classes_share_their_devices():
    world = placed(MIXED, template(), template("big", ask(of="big")), classes=BIG)
    world.create(*singles(2, "big", pod=using("big")))
    world.create(*singles(3))
    assert world.admitted == ["big0", "w0", "w1"]


def test_a_broad_request_that_was_given_the_rare_device_takes_it():
    world = placed(MIXED, template(), template("big", ask(of="big")), workload("w", pod=using()), classes=BIG)
    world.create(pod("p", "a", "w", pod=using()), claim(on="a", by="p"))
    world.create(workload("big", pod=using("big")))
    assert world.admitted == ["w"]
    world.delete("ResourceClaim", "c")
    assert world.admitted == ["big", "w"]


def partitioned():
    def part(name, model, memory):
        return device(
            name, model, consumesCounters=[{"counterSet": "g", "counters": {"m": {"value": memory}}}]
        )

    parts = [part("whole", "big", "80Gi"), *(part(f"d{i}", "mig", "20Gi") for i in range(6))]
    counters = [{"name": "g", "counters": {"m": {"value": "80Gi"}}}]
    return devices("a", parts, of=2), devices("a", [], "counters", of=2, sharedCounters=counters)


@pytest.mark.parametrize(
    ("classes", "others", "fit"),
    [
        pytest.param(["mig"] * 6, [], 4, id="partitions stop at their counters"),
        pytest.param(["big", "mig"], [], 1, id="the whole device leaves no partition"),
        pytest.param(["mig", "big"], [], 1, id="a partition leaves no whole device"),
        pytest.param(["gpu"] * 2, [], 1, id="a class of all sizes counts the largest"),
        pytest.param(["big"] + ["mig"] * 4, [claim(on="a", request=ask(of="mig"))], 3, id="allocations draw"),
    ],
)
def test_partitions(classes, others, fit):
    known = [*BIG, device_class("mig", attribute('model == "mig"'))]
    templates = [template(name, ask(of=name)) for name in ("gpu", "big", "mig")]
    world = placed(*partitioned(), *templates, *others, classes=known)
    for index, name in enumerate(classes):
        world.create(workload(f"w{index}", pod=using(name)))
    assert len(world.admitted) == fit


def test_the_claim_of_a_placed_pod_is_not_counted_again():
    world = placed(template(), devices("a", 2), workload("w", pod=using()))
    world.create(claim(on="a", by="p"), pod("p", "a", "w", pod=using()), *singles(2))
    assert world.admitted == ["w", "w0"]


def test_devices_stay_taken_when_their_template_is_deleted():
    world = placed(template(), template("u"), devices("a", 1), workload("w", pod=using()))
    world.create(claim(on="a", by="p"), pod("p", "a", "w", pod=using()))
    world.delete("ResourceClaimTemplate", "t")
    world.create(workload("late", pod=using("u")))
    assert (world.admitted, charged(world)) == (["w"], 1)


EXTENDED = [device_class(extendedResourceName=GPU)]


@pytest.mark.parametrize("owner", ["w", None])
def test_a_plain_request_and_the_claim_behind_it_count_once(owner):
    world = placed(template(), devices("a", 3), *([workload("w", gpu=1)] if owner else []), classes=EXTENDED)
    backing = annotated(claim(on="a", by="p"), {"resource.kubernetes.io/extended-resource-claim": "true"})
    world.create(pod("p", "a", owner, gpu=1), backing, *singles(3, gpu=1), *singles(1, "claiming"))
    assert [name for name in world.admitted if name != "w"] == ["w0", "w1"]
    assert charged(world) == 2 + bool(owner)


def test_a_device_plugin_meets_plain_requests_but_no_claims():
    world = placed(template(), devices("a", 1), node("plugin", gpu=2), *singles(2), classes=EXTENDED)
    world.create(workload("plain", count=2, gpu=1))
    assert (world.admitted, world.hosts("plain")) == (["plain", "w0"], {"plugin": 2})


def test_a_plain_request_preempts_a_claim_and_waits_for_its_devices():
    world = placed(template(), devices("a", 1), workload("w", pod=using()), classes=EXTENDED)
    world.create(claim(on="a", by="p"), pod("p", "a", "w", pod=using()))
    world.create(workload("urgent", gpu=1, priority=9))
    world.delete("Pod", "p")
    assert (world.admitted, world.evictions) == ([], {"w": 1})
    world.delete("ResourceClaim", "c")
    assert world.admitted == ["urgent"]


def two_sets(pod_spec, **fields):
    return workload(
        "w", "q", pod_set(3, "x", pod=pod_spec, **fields), pod_set(2, "y", pod=pod_spec, **fields)
    )


SLICED = {"required": RACK, "podSetSliceRequiredTopology": RACK, "podSetSliceSize": 1}


@pytest.mark.parametrize(
    "job",
    [
        pytest.param(two_sets(naming(), cpu=1), id="named"),
        pytest.param(group_sharing(two_sets(using(), cpu=1)), id="of a group"),
        pytest.param(two_sets(naming(), cpu=1, topology=SLICED), id="under wider levels"),
        pytest.param(workload("w", count=4, pod=naming(), topology=SLICED), id="one pod set"),
    ],
)
def test_a_shared_claim_is_charged_once_and_keeps_its_pods_on_one_node(job):
    quota = {"h100": {"gpu": 9, "cpu": 99}}
    world = placed(
        claim("c", ask(2)), template("t", ask(2)), devices("a", 2), devices("b", 2), job, quota=quota
    )
    [host] = {host for index in range(len(job["spec"]["podSets"])) for host in world.hosts("w", index)}
    world.create(*singles(2, "own"))
    assert host not in world.hosts("own0")
    assert (world.admitted, charged(world)) == (["own0", "w"], 4)


def test_pods_that_share_a_claim_wait_if_no_one_node_takes_them_all():
    job = workload("w", count=3, pod=naming(), cpu=4)
    world = placed(claim(), devices("a", 2), devices("b", 2), job, quota={"h100": {"gpu": 9, "cpu": 99}})
    assert HOST in world.message("w")


def test_only_the_pods_own_devices_scale():
    both = {
        "resourceClaims": [*naming()["resourceClaims"], {"name": "own", "resourceClaimTemplateName": "t"}]
    }
    world = unplaced(claim("c", ask(2)), template(), workload("w", count=9, min_count=1, pod=both), quota=7)
    assert (world.workload("w").status.admission.pod_set_assignments[0].count, charged(world)) == (5, 7)
    world.patch("Workload", "w", {"status": {"reclaimablePods": [{"name": "main", "count": 6}]}})
    assert charged(world) == 5
    world.delete("ResourceClaim", "c")
    assert charged(world) == 5


def test_workloads_that_name_one_claim_pay_once_and_meet_on_its_node():
    supply = claim("c", ask(2)), devices("a", 2), devices("b", 2)
    world = placed(
        *supply, *queue("other", 2), *singles(2, pod=naming()), workload("x", "other", pod=naming()), quota=2
    )
    assert len({host for name in ("w0", "w1", "x") for host in world.hosts(name)}) == 1
    assert (charged(world), charged(world, "other")) == (2, 0)
    world.create(workload("late", pod=naming()))
    assert (world.hosts("late"), charged(world)) == (world.hosts("x"), 2)
    for name in ("w0", "w1", "late"):
        world.finish(name)
    assert (charged(world), charged(world, "other")) == (0, 2)


def test_an_allocated_claim_draws_its_pods_to_its_node_and_needs_no_more_room():
    world = placed(
        claim(on="b"), template(), devices("a", 2), devices("b", 2), workload("w", count=2, pod=naming())
    )
    assert (world.hosts("w"), charged(world)) == ({"b": 2}, 1)
    world.create(*singles(4))
    assert len(world.admitted) == 4


def test_the_claim_of_a_pod_group_is_not_counted_again():
    world = placed(template(), devices("a", 2), group_sharing(workload("w", count=3, pod=using())))
    member = pod("p", "a", "w", pod=using() | {"schedulingGroup": {"podGroupName": "g"}})
    world.create(member, claim(on="a", by="g", plural="podgroups"), *singles(2))
    assert world.admitted == ["w", "w0"]


def test_an_unreadable_sharing_annotation_is_named():
    world = unplaced(template(), annotated(workload("w", pod=using()), {"muster.dev/shared-claims": "[1]"}))
    assert "metadata.annotations[muster.dev/shared-claims]" in world.message("w")


def test_quota_by_counters_is_reported_as_unsupported(tmp_path):
    mapping = {
        "name": "gpu.memory",
        "deviceClassNames": ["gpu"],
        "sources": [{"counter": {"name": "memory"}}],
    }
    (path := tmp_path / "config.yaml").write_text(
        json.dumps({"resources": {"deviceClassMappings": [mapping]}})
    )
    [warned] = load_configuration(path)[1]
    assert "sources is ignored; Muster does not support it" in warned


@pytest.mark.parametrize("example", ["rct", "extended-resource"])
def test_kueues_examples(example):
    def read(name):
        return list(
            yaml.safe_load_all((shared_folder() / f"kueue/examples/dra/sample-dra-{name}.yaml").read_text())
        )

    *templates, job = read(f"{example}-job")
    body = workload("w", "user-queue", {"name": "main", "count": 1, "template": job["spec"]["template"]})
    gpus = device_class(DRIVER, extendedResourceName="example.com/gpu")
    world = World(*read("queues"), *templates, gpus, body, namespace="default")
    [given] = world.body("Workload", "w")["status"]["admission"]["podSetAssignments"]
    assert given["resourceUsage"] == {"cpu": "1", "memory": "200Mi", "example.com/gpu": "1"}


def churn(world, draw):
    host, name = draw.choice("ab"), f"w{draw.randrange(6)}"
    asked = ask(draw.randint(1, 2), draw.choice(["gpu", "big"]))
    wants = draw.choice([{"pod": using()}, {"pod": naming()}, {"pod": naming("d")}, {"gpu": 1}])
    job = workload(
        name, draw.choice(["q", "other"]), count=draw.randint(1, 2), priority=draw.randrange(3), **wants
    )
    listed = [device(f"d{i}", draw.choice(["big", "small"])) for i in range(draw.randint(1, 4))]
    body = draw.choice(
        [
            *(job, job, group_sharing(job), template("t", asked), node(host, cpu=8), devices(host, listed)),
            *(
                claim(draw.choice("cd"), asked, draw.choice([None, host]), by="p"),
                pod("p", host, name, **wants),
            ),
            *(BIG[1], device_class(extendedResourceName=draw.choice(["", GPU]))),
        ]
    )
    address = body["kind"], body["metadata"]["name"]
    exists = any((kind.name, key.name) == address for kind, key in world.objects)
    if exists and (body["kind"] == "Workload" or draw.random() < 0.3):
        world.remove(*address)
    else:
        world.put(body)


@pytest.mark.parametrize("seed", [*range(8), 13, 59])
def test_after_any_changes_a_restart_comes_to_the_same_books(seed):
    def books():
        state = world.engine.state
        usage = {key: record.grant.usage for key, record in state.workloads.items() if record.grant}
        return usage, state.books.cluster.used(Layer.NOW)

    draw = random.Random(seed)
    world = placed(*queue("other", 4), template(), claim(), MIXED, devices("b", 3), classes=BIG)
    for _ in range(4):
        for _ in range(20):
            churn(world, draw)
            if draw.random() < 0.6:
                world.advance(1)
        world.advance(1)
        before = books()
        world.restart()
        world.settle()
        assert books() == before


def test_a_preemptor_evicts_each_sharer_of_a_claim_once():
    world = unplaced(claim(), *singles(2, pod=naming()), quota=1)
    world.edit("ClusterQueue", "q", preemption={"withinClusterQueue": "LowerPriority"})
    world.create(workload("urgent", gpu=1, priority=9))
    assert (world.admitted, world.evictions) == (["urgent"], {"w0": 1, "w1": 1})


def test_nobody_is_evicted_for_a_claim_that_another_pod_keeps():
    outsider = claim(on="a", by="p"), pod("p", "a", pod=naming())
    world = placed(template(), devices("a", 1), *outsider, workload("w", pod=naming()))
    world.create(workload("urgent", pod=using(), priority=9))
    assert (world.admitted, world.evictions) == (["w"], {})


def test_a_victim_does_not_return_on_its_claim_while_that_is_being_freed():
    world = placed(template(), devices("a", 1), claim(), workload("w", pod=naming()))
    world.create(claim(on="a", by="gone"), workload("urgent", pod=using(), priority=9))
    world.create(claim())
    assert (world.admitted, world.evictions) == (["urgent"], {"w": 1})
