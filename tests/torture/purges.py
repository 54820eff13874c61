"""Purges of the project, which have to spare what is to be kept and all that it needs."""

from . import weather
from .holdings import marked_name
from .orders import Order

_KINDS = {"servers": "server", "volumes": "volume", "loadbalancers": "load-balancer"}
_KINDS["manila shares"] = "share"


def _keep_stack(trial, stack):
    """Not a volume that it has retained and let go, which is nobody's."""
    shown = stack.paths().values()
    return {
        key
        for key, asset in trial.judge.assets.items()
        if asset.stack == stack.name and (key in shown or marked_name(asset.found))
    }


def purge(stack, stacks):
    trial, dice = stack.trial, stack.trial.dice
    options, kept, spared, held = [], [], set(), trial.holdings.by_id()
    for each in stacks:
        assets = _keep_stack(trial, each)
        if each.is_tagged:
            kept.append(each)
        elif dice.random() < 0.3:
            options += ["--keep", f"stack:{each.name}"]
            kept.append(each)
        elif data := [key for key in sorted(assets) if trial.judge.assets[key].has_data]:
            if dice.random() < 0.3:  # A stack is kept whole, if any of it is.
                options += ["--keep", f"{_KINDS[held[data[0]][0]]}:{data[0]}"]
                spared |= {data[0]}
    for stranger in trial.strangers:
        for collection, key in stranger.objects[:1]:
            if collection in _KINDS and key in held and dice.random() < 0.7:
                options += ["--keep", f"{_KINDS[collection]}:{key}"]
                spared.add(key)
    if dice.random() < 0.3:
        trial.tell(weather.fail_a_listing(trial))

    def all_spared():
        return spared.union(*(_keep_stack(trial, each) for each in kept))

    order = Order(is_purge=True, spared=all_spared(), still_spared=all_spared)
    order.needed = trial.holdings.with_needs(order.spared)
    trial.tally["purges"] += 1
    trial.attempt(trial.sim.purge_words("--yes", *options), order)
