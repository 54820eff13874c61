"""From a stack's spec to its wanted entries. It reads nothing and writes nothing."""

from dataclasses import dataclass

from stoker.engine.plan import Plan
from stoker.errors import BadInput, suggestion
from stoker.hot.bundle import Bundle
from stoker.hot.source import Place, TemplateError
from stoker.stacks.nesting import Scope
from stoker.stacks.nodes import Stack
from stoker.values import Json, NotKnownYet


@dataclass(frozen=True)
class StackPlan:
    plan: Plan
    root: Scope

    def outputs(self) -> Json:
        """To be asked once the engine has filled in the plan's facts."""
        return self.root.outputs()

    def immutable_parameters(self) -> Json:
        values, declared = self.root.parameters(False), self.root.template.parameters
        return {name: values[name] for name, parameter in declared.items() if parameter.immutable}


def plan_stack(bundle: Bundle, name: str, stack_id: str, project_id: str) -> StackPlan:
    template = bundle.template(bundle.root)
    for given in bundle.parameters:
        if given not in template.parameters:
            hint = suggestion(given, template.parameters)
            raise BadInput(f"{bundle.root} has no parameter {given!r}{hint}")
    stack = Stack(name, stack_id, project_id, bundle)
    root = Scope(stack, template, lambda final: bundle.parameters)
    try:
        stack.plan.wants = stack.admit(root.expand())
    except NotKnownYet as error:
        place = next(iter(error.args), Place(bundle.root))
        raise TemplateError(place, "a name or policy cannot depend on a resource") from None
    return StackPlan(stack.plan, root)
