"""Makes a stack from the export of one that Heat or Stoker has abandoned."""

from collections.abc import Callable

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.engine.run.context import Context
from stoker.heat_migration.adoption import mark
from stoker.heat_migration.matching import HeatMatching, LacksResource, by_path, inherit
from stoker.heat_migration.tree import HeatResource, HeatStack
from stoker.schema.limits import DEEPEST_NESTING
from stoker.schema.properties import MAPPING, TEXT, Prop, Schema, checked
from stoker.stacks import planner
from stoker.stacks.matching import StackMatching
from stoker.stacks.proposal import StackRequest, inputs_for
from stoker.stacks.spec import Settings, StackSpec
from stoker.store.records import Owner

_RESOURCE: Schema = {
    **dict.fromkeys(("type", "resource_id"), TEXT),
    "resource_data": Prop(MAPPING.read, default={}),
    "resources": Prop(MAPPING.read, blank_counts=True),
}


def _fill(stack: HeatStack, resources: Json, depth: int = 0) -> HeatStack:
    if depth > 2 * DEEPEST_NESTING:
        raise BadInput("the export is nested too deeply")
    for age, (name, given) in enumerate(resources.items()):
        if not isinstance(given, dict):
            raise BadInput(f"the export's resource {name!r} must be a mapping")
        own = checked(_RESOURCE, given, strict=False)
        shown = {"resource_name": name, "resource_type": own.get("type", ""), "creation_time": age}
        shown |= {"physical_resource_id": own.get("resource_id"), "resource_status": ""}
        resource = HeatResource(stack, shown | {"attributes": own["resource_data"]})
        if "resources" in own:
            resource.nested = _fill(HeatStack("", "", resource), own["resources"], depth + 1)
        stack.resources[name] = resource
    return stack


async def adopt(
    context: Context,
    owner: Owner,
    request: StackRequest,
    settings: Settings,
    export: Json,
    check: Callable[[planner.StackPlan], None],
) -> None:
    """`check` is called in the transaction that stores it, and raises to refuse it."""
    stack = HeatStack("", "", environment=export["environment"])
    inputs = await inputs_for(context, owner, request)
    inherit(inputs, owner, _fill(stack, export["resources"]))
    # A nested stack's id is looked up across projects, so a user cannot choose one.
    inputs.kept_ids = {p: each.id for p, each in by_path(stack) if each.id and not each.nested}
    planned = planner.plan_stack(inputs, owner.name, owner.id, owner.project_id)
    for path in inputs.kept_ids.keys() & planned.stack.desired_resources.keys():
        if planned.stack.desired_resources[path].public_id:
            raise BadInput(f"the export has no resources for {path}")
    spec, summary = StackSpec(inputs, settings), "adopt from an export"
    try:
        await (matching := HeatMatching(context, owner, stack, planned)).run()
    except LacksResource as error:
        # Heat's clients expect a failed stack. It gets no object, so that its delete harms none.
        with context.store.write():
            StackMatching(context, owner, planned).store_failure(spec, summary, error.path, error)
            check(planned)
        return
    with context.store.write():
        matching.store(spec, summary)
        check(planned)
    await mark(context, owner)
