"""CloudFormation's groups of instances, as fronts to the native scaling group."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

from stoker.base.values import UNKNOWN, IdOf, Json, Unknown, is_known, present, shaping
from stoker.hot.evaluate import dig
from stoker.hot.source import Map
from stoker.schema import coerce
from stoker.schema.limits import MOST_RESOURCES
from stoker.schema.properties import (
    TEXT,
    Prop,
    PropertyError,
    Schema,
    Unsupported,
    anything,
    at_least,
    between,
)
from stoker.services.aws.autoscaling import FROM_AN_INSTANCE, LAUNCH_CONFIGURATION
from stoker.services.aws.fronts import NOT_IN_HEAT, pairs
from stoker.stacks.group_types import AutoScalingGroup
from stoker.stacks.nodes import TemplateNode
from stoker.stacks.spec import Origin


def _seconds(value: Any) -> int:
    if not (match := re.fullmatch(r"PT(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?", coerce.text(value))):
        raise ValueError("must be a duration such as PT1M30S")
    return sum(
        int(count or 0) * unit for count, unit in zip(match.groups(), (3600, 60, 1), strict=True)
    )


_ROLLING = Prop(
    keys={
        "MinInstancesInService": at_least(
            0, api="min_in_service", default=0, doc="So many stay in service."
        ),
        "MaxBatchSize": at_least(1, api="max_batch_size", default=1, doc="So many change at once."),
        "PauseTime": Prop(
            _seconds, api="pause_time", default="PT0S", doc="The wait between batches."
        ),
    },
    api="rolling_update",
    doc="Updates instances in batches.",
)
_COMMON: Schema = {
    "AvailabilityZones": Prop(
        anything, required=True, doc="It is ignored, as in Heat. A change gives the group a new id."
    ),
    "LaunchConfigurationName": Prop(required=True, doc="The launch configuration of this stack."),
    "LoadBalancerNames": Unsupported("`AWS::ElasticLoadBalancing::LoadBalancer` is not offered"),
    "Tags": pairs("The instances' metadata."),
}


def _size(field: str, doc: str, *, required: bool = True) -> Prop:
    return between(0, MOST_RESOURCES, api=field, required=required, doc=doc)


class InstanceGroup(AutoScalingGroup):
    name, definition_key = "OS::Heat::InstanceGroup", ""
    doc = "A number of instances from one launch configuration."
    properties: ClassVar[Schema] = {**_COMMON, "Size": _size("size", "The number of instances.")}
    update_policy: ClassVar[Schema] = {"RollingUpdate": _ROLLING}
    attributes = ("InstanceList",)
    attribute_docs = {"InstanceList": "The instances' addresses, with commas between them."}

    def _roster(self, settings: Json) -> tuple[int, Iterator[str]]:
        sizes = dict.fromkeys(("min_size", "max_size"), settings.get("size"))
        roster = super()._roster({"cooldown": 0} | sizes | settings)
        self.stack.memory[self.path] |= self._zoning
        return roster

    @cached_property
    def _zoning(self) -> Json:
        """Other zones make it a new group, as in Heat. They have no effect, so its members stay."""
        before = self.stack.spec.groups.get(self.path, {})
        zones = dig(self._properties(False), ["AvailabilityZones"])
        if not is_known(zones):
            zones = before.get("zones")
        is_new = before.get("zones") not in (None, zones)
        return {"zones": zones, "generation": before.get("generation", 0) + is_new}

    @cached_property
    def origin(self) -> Origin:
        return self.stack.spec.origin(self.stack.name, self.stack.id, self.path, self._zoning)

    def _pacing(self, settings: Json, final: bool) -> Json:
        return super(AutoScalingGroup, self)._pacing(settings, final)

    def _definition(self, settings: Json, name: str) -> Json:
        given, stack = settings["LaunchConfigurationName"], self.stack
        node = (
            stack.nodes.get(given.path)
            if isinstance(given, IdOf)
            else stack.by_reference.get(shaping(given))
        )
        if not node or node.target != LAUNCH_CONFIGURATION:
            with self._blaming():
                raise PropertyError(
                    ["LaunchConfigurationName"], "must be a Ref to one of this stack"
                )
        own = {
            "Tags": [
                *(shaping(settings.get("Tags")) or ()),
                {"Key": "metering.groupname", "Value": self.own_id},
            ],
            "SubnetId": next(iter(shaping(settings.get("subnets", []))), None),
        }
        launch = shaping(node.position.given("properties", not isinstance(given, Unknown)))
        return {"type": "AWS::EC2::Instance", "properties": launch | present(own)}

    def _written(self) -> Map:
        return self.position.written

    def _check_own_attribute(self, path: Sequence[Any]) -> None:
        if path[0] not in (*self.attributes, "show"):
            raise self._refuse_attribute(path[0], self.attributes)

    def _own_attribute(self, members: dict[str, TemplateNode], path: Sequence[Any]) -> Any:
        if not path:
            return {"InstanceList": self._own_attribute(members, ["InstanceList"])}
        addresses = [node.attribute(["PublicIp"]) for node in members.values()]
        return (",".join(addresses) or None) if is_known(addresses) else UNKNOWN


class ScalingInstanceGroup(InstanceGroup):
    name = "AWS::AutoScaling::AutoScalingGroup"
    doc = "Instances from one launch configuration, which scaling policies resize."
    properties: ClassVar[Schema] = {
        **_COMMON,
        "MinSize": _size("min_size", "The fewest instances."),
        "MaxSize": _size("max_size", "The most instances."),
        "DesiredCapacity": _size("desired_capacity", "The number to start with.", required=False),
        "Cooldown": at_least(0, api="cooldown", doc="The fewest seconds between two scalings."),
        "VPCZoneIdentifier": Prop(
            items=TEXT, api="subnets", doc="The one subnet that they are on."
        ),
        "InstanceId": FROM_AN_INSTANCE,
        **dict.fromkeys(("HealthCheckGracePeriod", "HealthCheckType"), NOT_IN_HEAT),
    }
    update_policy: ClassVar[Schema] = {"AutoScalingRollingUpdate": _ROLLING}
