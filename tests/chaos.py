"""Seeded bad luck for the simulated cloud."""


def after_writes(sim, count):
    start = len(sim.log())
    return lambda: len(sim.writes(start)) >= count


def trouble(sim, dice):
    for _ in range(dice.randint(1, 4)):
        chance = {"chance": dice.uniform(0.05, 0.25), "times": dice.randint(1, 25)}
        action, details = dice.choice(
            [
                ("reject", {}),
                ("reject", {"status": 404}),
                ("reject", {"status": 401}),
                ("reject", {"status": 429, "headers": {"Retry-After": "3"}}),
                ("swallow", {"method": "POST|GET"}),
                ("lose_reply", {}),
                ("drop", {}),
                ("delay", {"seconds": dice.choice([5, 25, 70, 200])}),
            ]
        )
        sim.fault(action, **chance, **details)


def vandalise(sim, dice):
    for _ in range(dice.randint(0, 3)):
        collection = dice.choice(
            ["servers", "floatingips", "volumes", "pools", "listeners", "ports"]
        )
        if found := [each for each in sim.all(collection) if each.get("device_owner") != "Octavia"]:
            sim.call(collection, "DELETE", f"/{dice.choice(found)['id']}", ok=False)
    sim.sleep(dice.choice([0, 1, 10]))
