"""The types whose resources hold other resources, by name."""

from stoker.stacks import group_types, instance_groups
from stoker.stacks.groups import GroupNode
from stoker.stacks.inner_stacks import CloudFormationStack, InnerStack

_ALL: tuple[type[GroupNode] | type[InnerStack], ...] = (
    group_types.ResourceGroup,
    group_types.ResourceChain,
    group_types.AutoScalingGroup,
    group_types.SoftwareDeploymentGroup,
    group_types.StructuredDeploymentGroup,
    instance_groups.InstanceGroup,
    instance_groups.ScalingInstanceGroup,
    InnerStack,
    CloudFormationStack,
)
GROUPS = {name: each for each in _ALL for name in (each.name, *each.aliases)}
