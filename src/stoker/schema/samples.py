"""How a type's example, or a property's sample, asks for another object."""

from typing import Any

from stoker.base.values import Json


def example_of(kind: str, /, **properties: Any) -> Json:
    """Stands for the id of an object that is made from the example of a kind, or of a HOT type.

    `properties` are laid over that example, and None removes one. Equal calls mean the same
    object. `depends_on=[example_of(...)]` names what must exist first without being a property.
    """
    return {"get_resource": kind} | ({"properties": properties} if properties else {})
