"""Seeded bad luck for the simulated cloud."""

from stoker.sim.faults import bad_luck


def after_writes(sim, count):
    start = len(sim.log())
    return lambda: len(sim.writes(start)) >= count


def trouble(sim, dice):
    sim.cloud.faults.rules += bad_luck(dice, sim.project)


def vandalise(sim, dice):
    for _ in range(dice.randint(0, 3)):
        collection = dice.choice(
            ["servers", "floatingips", "volumes", "pools", "listeners", "ports"]
        )
        if found := [each for each in sim.all(collection) if each.get("device_owner") != "Octavia"]:
            sim.call(collection, "DELETE", f"/{dice.choice(found)['id']}", ok=False)
    sim.sleep(dice.choice([0, 1, 10]))
