"""The decoder's switches. Every baseline and ablation is a setting of these."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class ModelConfig(BaseModel):
    """The defaults are ASG2Caption, whole, with soft labels."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    width: int = Field(default=384, ge=8, le=4096)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    graph: bool = True  # false: the nodes are the photo's proposals, and nothing says what to describe
    labels: bool = True  # the detector's soft noun labels
    role: bool = True
    memory_slots: int = Field(default=0, ge=0, le=4096)  # IANR's memory-augmented attention; 0 is off
    discriminator: bool = False  # IANR's relational discriminator
    convolution: Literal["none", "mr-gcn", "mr-wgcn"] = "mr-gcn"
    convolution_layers: int = Field(default=2, ge=1, le=16)
    content: Literal["none", "asg", "ianr"] = "asg"
    flow: Literal["none", "asg", "ianr"] = "asg"
    update: Literal["none", "asg", "ianr"] = "asg"
    updated_nodes: int = Field(default=0, ge=0)  # a word updates only so many nodes, the most attended; 0 is all
    fusion_constraint: bool = False

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if self.discriminator and not self.memory_slots:
            raise ValueError("discriminator needs memory_slots above 0")
        if not self.graph and (self.role or self.convolution != "none" or self.flow != "none"):
            raise ValueError('graph = false needs role = false, convolution = "none" and flow = "none"')
        return self
