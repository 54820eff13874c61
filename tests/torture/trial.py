"""One schedule: a storm of commands and faults, then a calm in which all has to come right."""

import json
import random
from collections import Counter
from datetime import datetime

from . import strangers, weather
from .processes import Process

MOST_BLOCKS = 8


class Trial:
    def __init__(self, sim, seed):
        self.sim, self.cloud, self.dice = sim, sim.cloud, random.Random(seed)
        self._story = []
        self.tally = Counter()
        self.strangers = []
        self.tampered = Counter()  # How many of each sort were deleted or detached by hand.
        self.worker = None
        self.bugs = []
        if self.dice.random() < 0.1:
            self.cloud.page_size = 2
        self._began, self._storm = sim.now(), 0

    def tell(self, text):
        if text:
            self._story.append((self.sim.now(), text))

    def write(self, text):
        """Workers log here."""
        self.tell(text.rstrip())
        self.bugs += [text] * ("unexpected" in text)

    def flush(self):
        pass

    def recount(self, requests):
        asked = [(r.at, f"  {r.service} {r.method} {r.path} {r.fault or ''}") for r in requests]
        lines = sorted([*self._story, *asked], key=lambda line: line[0])
        return "\n".join(f"{at - self._began:7.2f}  {text}" for at, text in lines)

    # What the cloud holds

    def everything(self):
        held = self.cloud.inventory(self.cloud.keystone.users[self.sim.project])
        return held | {"keypairs": [{"id": each["name"]} for each in held.get("keypairs", [])]}

    def ours(self):
        """All that is in the project, but for what strangers have made."""
        theirs = {each for stranger in self.strangers for each in stranger.ids - {stranger.locked}}

        def is_ours(found):
            ties = (found.get(key) for key in ("id", "volume_id", "device_id"))
            return theirs.isdisjoint(ties) or found.get("device_owner") == "compute:nova"

        held = {
            name: [each for each in found if is_ours(each) and each["id"] not in theirs]
            for name, found in self.everything().items()
        }
        return {name: found for name, found in held.items() if found}

    def census(self):
        return Counter({name: len(found) for name, found in self.ours().items()})

    def check_strangers(self):
        present = {each["id"]: each for found in self.everything().values() for each in found}
        for stranger in (each for each in self.strangers if not each.is_part):
            lost = stranger.ids - present.keys() - {""}
            assert not lost, f"harmed: the stranger who {stranger.deed} has lost {lost}"
            for server in (present[key] for name, key in stranger.objects if name == "servers"):
                ports = self.cloud.neutron.where("ports", device_id=server["id"])
                assert ports, f"harmed: server {server['id']} has lost its port"

    # Commands

    def run(self, words, fuse=None):
        words = list(map(str, words))
        self.tell("$ stoker " + " ".join(words).replace(f"{self.sim.folder}/", ""))
        ran = Process(self.sim, fuse).command(words)
        self.tally["commands"] += 1
        self.tally["crashes"] += ran is None
        self.tell(f"exit {ran.code}\n{ran.err}" if ran else "it is killed")
        assert not (ran and "unexpected" in ran.text), "a bug has surfaced"
        return ran

    def attempt(self, words, *, may_refuse=False):
        """In a storm a command may end in any way, or be killed."""
        fuse = self.dice.choice([None, self.dice.randint(1, 25), self.dice.randint(1, 120)])
        ran = self.run([*words, "--timeout", f"{self.dice.choice([10, 45, 90])}s"], fuse)
        assert may_refuse or not ran or ran.code != 2, "a sound command was refused"
        return ran

    def insist(self, words, *, deletes=False):
        """In the calm it is done, or blocked by what is truly in the way, until that is cleared."""
        for _ in range(MOST_BLOCKS):
            ran = self.run([*words, "--json"])
            for stranger in self.strangers:
                stranger.inherit()
            self.check_strangers()
            if ran.code == 0:
                return
            assert ran.code == 3, f"it neither converged nor is blocked: exit {ran.code}"
            self.tally["blocked"] += 1
            if deletes:
                self._check_what_is_held_back()
            self._clear({blocker["id"] for blocker in json.loads(ran.out)["blockers"]})
        raise AssertionError("it is blocked again and again")

    def _check_what_is_held_back(self):
        pins = {name for stranger in self.strangers for name in stranger.pins}
        if any(map(weather.is_stuck, self.cloud.cinder.volumes.values())):
            pins |= {"volumes", "attachments"}
        needless = self.census().keys() - pins
        assert not needless, f"no blocker needs what is left of {needless}"

    def _clear(self, named):
        assert named, "it is blocked, but names no blocker"
        for stranger in [each for each in self.strangers if each.ids & named and not each.is_part]:
            self.tell(f"the stranger who {stranger.deed} makes way")
            named -= stranger.ids
            self.strangers.remove(stranger)
            stranger.leave(self.sim)
        for volume in list(self.cloud.cinder.volumes.values()):
            if volume["id"] in named and weather.is_stuck(volume):
                self.tell(f"an admin resets volume {volume['id']}")
                named.remove(volume["id"])
                weather.unstick(self.sim, volume)
        assert not named, f"these blockers are not true: {named}"

    def start_worker(self, cloud, fuse=None):
        self.kill_worker()
        self.tell("a worker starts")
        words = ["worker", "--state", str(self.sim.state), "--os-cloud", cloud]
        self.worker = Process(self.sim, fuse).start(words)

    def kill_worker(self):
        if self.worker:
            self.tell("the worker is dead")
            self.tally["crashes"] += 1
            self.worker.kill()
            self.worker = None

    def eventually(self, check, patience=180):
        """With a worker, and no command."""
        give_up_at = self.sim.now() + patience
        while True:
            try:
                return check()
            except AssertionError:
                if self.sim.now() >= give_up_at:
                    raise
            self.sim.sleep(1)

    # The weather

    def storm(self, mishaps):
        """Faults begin now or in a while, and people meddle in mid-command."""
        dice, storm = self.dice, self._storm

        def strike(event):
            if storm == self._storm:
                self.tell(event(self))

        for event in dice.choices(weather.FAULTS, k=dice.randint(0, 3)):
            self.cloud.later(dice.choice([0, dice.uniform(0, 6)]), lambda e=event: strike(e))
        for event in dice.choices(mishaps, k=dice.randint(0, 2)):
            self.cloud.later(dice.choice([0, dice.uniform(0, 12)]), lambda e=event: strike(e))

    def lull(self):
        self._storm += 1
        self.sim.heal()

    def calm(self):
        """No more goes wrong, and what is under way has landed."""
        self.lull()
        weather.mend_hardware(self.cloud)
        wait = max([*self.cloud.faults.landings, self.sim.now()]) - self.sim.now()
        if wait > 30 or (self.worker and self.worker.is_dead):
            self.kill_worker()  # It would take long to watch it wait.
        elif self.worker:
            self.worker.defuse()
        self.tell("the faults stop")
        self.sim.sleep(wait + 5)

    def _has_landed_late(self, found):
        made_at = datetime.fromisoformat(found["created_at"]).timestamp()
        return any(0 <= made_at - at < 0.1 for at in self.cloud.faults.landings)

    def let_in_a_stranger(self):
        """While nothing runs: no client can spare what appears between its look and its delete."""
        self.kill_worker()
        self.calm()
        chances = [
            (deed, name, found)
            for name, held in self.ours().items()
            for deed in strangers.DEEDS.get(name, [])
            for found in held
        ]
        if chances:
            deed, name, found = self.dice.choice(chances)
            if stranger := deed(self.sim, found):
                self.strangers.append(stranger)
                stranger.late_ground = (name, found) if self._has_landed_late(found) else None
                self.tally["strangers"] += 1
                self.tell(f"a stranger {stranger.deed}: {stranger.objects} on {found['id']}")
                self.sim.sleep(weather.LAG)
