"""The keys by which nodes and pods describe TPUs. The defaults are GKE's."""

from typing import Annotated

from pydantic import Field

from crds.fields import PATTERN_FIXES, LabelKey
from crds.meta import Model

SHAPE_PLACEHOLDER = "{shape}"
_TEMPLATE = r"^[-A-Za-z0-9_./]*\{shape\}[-A-Za-z0-9_.]*$"
PATTERN_FIXES[_TEMPLATE] = f"write a label key with {SHAPE_PLACEHOLDER} where a shape such as 4x4 goes"
_KeyTemplate = Annotated[str, Field(pattern=_TEMPLATE, max_length=317)]


class TpuLabels(Model):
    """The keys by which nodes and pods describe TPUs."""

    resource: LabelKey = Field("google.com/tpu", description="The resource that counts chips.")
    generation: LabelKey = Field(
        "cloud.google.com/gke-tpu-accelerator", description="The node label that names the generation."
    )
    shape: LabelKey = Field(
        "cloud.google.com/gke-tpu-topology", description="The node label with the shape of the node's slice."
    )
    slice: LabelKey = Field(
        "cloud.google.com/gke-nodepool", description="The node label that tells multi-host slices apart."
    )
    dynamic_slice: LabelKey = Field(
        "cloud.google.com/gke-tpu-slice", description="The node label of cubes that are joined already."
    )
    machine_type: LabelKey = Field(
        "node.kubernetes.io/instance-type", description="The node label that tells 8-chip nodes from others."
    )
    block: LabelKey = Field(
        "cloud.google.com/gce-topology-block", description="The node label within which cubes can be joined."
    )
    sub_slice: _KeyTemplate = Field(
        "cloud.google.com/gke-tpu-slice-{shape}-id",
        description="The node label that names a part of a two-dimensional slice.",
    )
    partition: _KeyTemplate = Field(
        "cloud.google.com/gke-tpu-partition-{shape}-id",
        description="The node label that names a cube, or a part of one.",
    )
    cube_state: LabelKey = Field(
        "cloud.google.com/gke-tpu-partition-4x4x4-state", description="The node label with its cube's health."
    )
    shape_annotation: LabelKey = Field(
        "cloud.google.com/gke-tpu-slice-topology",
        description="The pod annotation that asks for a sub-slice or for joined cubes.",
    )
