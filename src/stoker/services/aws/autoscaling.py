"""Launch configurations and scaling policies. The groups are in `stacks.instance_groups`."""

from dataclasses import replace

from stoker.drivers.hot_type import ResourceType
from stoker.schema import coerce
from stoker.schema.properties import Prop, Unsupported, at_least, one_of
from stoker.services.aws.ec2 import LAUNCH
from stoker.services.aws.fronts import AS_NATIVE, front
from stoker.services.heat import signalled_types

LAUNCH_CONFIGURATION = "AWS::AutoScaling::LaunchConfiguration"
FROM_AN_INSTANCE = Unsupported("give the image, the flavor and the rest in a launch configuration")
_ADJUSTMENTS = {
    "ChangeInCapacity": "change_in_capacity",
    "ExactCapacity": "exact_capacity",
    "PercentChangeInCapacity": "percent_change_in_capacity",
}
_NATIVE = next(each for each in signalled_types.HOT_TYPES if each.kind == "scaling policy")

HOT_TYPES = [
    ResourceType(
        LAUNCH_CONFIGURATION,
        {k: replace(p, untested=AS_NATIVE) if isinstance(p, Prop) else p for k, p in LAUNCH.items()}
        | {"InstanceId": FROM_AN_INSTANCE},
        kind="record",
        is_named_by_content=True,
        doc="What the instances of a group are like.",
        example={"ImageId": "cirros", "InstanceType": "m1.tiny"},
    ),
    front(
        "AWS::AutoScaling::ScalingPolicy",
        _NATIVE,
        _NATIVE.kind,
        {
            "AutoScalingGroupName": Prop(required=True, doc="The group of this stack to resize."),
            "ScalingAdjustment": Prop(
                coerce.integer, required=True, doc="A number, or a percentage."
            ),
            "AdjustmentType": one_of(*_ADJUSTMENTS, required=True, doc="What that means."),
            "Cooldown": Prop(
                coerce.integer, doc="Seconds after a resize in which it does nothing."
            ),
            "MinAdjustmentStep": at_least(0, doc="The fewest that a percentage adds or removes."),
        },
        lambda given, _: {
            "auto_scaling_group_id": given["AutoScalingGroupName"],
            "scaling_adjustment": given["ScalingAdjustment"],
            "adjustment_type": _ADJUSTMENTS.get(given["AdjustmentType"], given["AdjustmentType"]),
            "cooldown": given.get("Cooldown"),
            "min_adjustment_step": given.get("MinAdjustmentStep"),
        },
        {
            "AutoScalingGroupName": (_NATIVE.example or {})["auto_scaling_group_id"],
            "ScalingAdjustment": 1,
            "AdjustmentType": "ChangeInCapacity",
        },
        {"AlarmUrl": "url"},
        reference="url",
        attribute_docs={"AlarmUrl": "Its signed URL."},
    ),
]
