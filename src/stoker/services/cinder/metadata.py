"""Keys and values, which Cinder and Nova keep in the same way."""

from collections.abc import Collection

from stoker.drivers.base import Item
from stoker.drivers.collection import RestDriver, segment
from stoker.drivers.marker import unmarked
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack


def key_remedy(driver: RestDriver, item: Item, key: str, step: str = "metadata") -> Remedy | None:
    if not key.strip("."):  # A URL cannot name a key of dots.
        return None
    return Remedy.deleting(driver.call("DELETE", item.id, f"/{step}/{segment(key)}"))


def added_keys(driver: RestDriver, item: Item, usual: Collection[str] = ()) -> list[Obstacle]:
    """The keys that someone else has set. `usual` has those that the service sets itself."""
    keys = unmarked(item.seen)["metadata"].keys() - item.fields.get("metadata", {}).keys()
    return [
        Obstacle(
            Nature.PART,
            "metadata key",
            key,
            f"is set on the {driver.name}",
            openstack(f"{driver.name} unset --property", key, item.id),
            key_remedy(driver, item, key),
            prop="metadata",
        )
        for key in sorted(keys - set(usual))
    ]
