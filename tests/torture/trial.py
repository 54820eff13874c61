"""One schedule: a storm of commands and faults, then a calm in which all has to come right."""

import json
import random
import re
import signal
from collections import Counter

from . import strangers, weather
from .holdings import Holdings, marked_name
from .judge import READS, Judge
from .orders import Order

MOST_BLOCKS = 8


class Trial:
    def __init__(self, sim, seed):
        self.sim, self.cloud, self.dice = sim, sim.cloud, random.Random(seed)
        self.holdings = Holdings(sim)
        self.judge = Judge(sim, self.holdings, self._show)
        self.strangers = self.holdings.strangers
        self.tally = Counter()
        self.worker = None
        self.stopped = set()  # The servers that were stopped by hand.
        self.fuses = {}  # For each process, how many calls it has left before it is killed.
        self._story, self._commands = [], []
        self._began, self._storm = sim.now(), 0
        if self.dice.random() < 0.1:
            self.cloud.page_size = 2

    def tell(self, text):
        if text:
            self._story.append((self.sim.now(), text))

    def recount(self, requests):
        asked = [(r.at, f"  {r.service} {r.method} {r.path} {r.fault or ''}") for r in requests]
        lines = sorted([*self._story, *asked], key=lambda line: line[0])
        return "\n".join(f"{at - self._began:7.2f}  {text}" for at, text in lines)

    def ours(self):
        return self.holdings.ours()

    def census(self):
        return Counter({name: len(found) for name, found in self.ours().items()})

    def check(self):
        """Raise the first charge, also for harm that the cloud has done only after a while."""
        assert not self.judge.charges, self.judge.charges[0]
        present = self.holdings.by_id()
        for stranger in (each for each in self.strangers if not each.is_part):
            lost = stranger.ids - present.keys() - stranger.forfeits
            assert not lost, f"harmed: the stranger who {stranger.deed} has lost {lost}"

    # Commands

    def start(self, words, order=None, fuse=None, *, reads_count=True):
        """With a `fuse`, the command is killed just before its call with that number."""
        order, judge = order or Order(), self.judge
        order.words, printed = list(map(str, words)), []
        name = judge.admit(order)
        self.tell(f"#{name} $ stoker " + " ".join(order.words).replace(f"{self.sim.folder}/", ""))
        self.tally["commands"] += 1

        def on_call(process, method):
            if reads_count or method not in READS:
                self.tally["calls"] += 1
                if process in self.fuses:
                    self.fuses[process] -= 1
                    if not self.fuses[process]:
                        return process.kill()
            return method in READS or order.is_daemon or judge.see_write(order)

        def on_output(process, text):
            if text.strip():
                self.tell(f"#{name} {text.rstrip()}")
            printed.append(text)
            if text.startswith("Plan: "):
                judge.see_plan(order, "".join(printed))
                printed.clear()

        def on_exit(process):
            try:
                ran = process.result
            except Exception as error:
                judge.charges.append(f"a bug has surfaced: {error!r} (`{order}`)")
                return
            self.tally["crashes"] += process.is_killed
            self.tally["successes"] += ran.code == 0
            self.tell(f"#{name} " + ("is killed" if process.is_killed else f"exits {ran.code}"))
            judge.see_exit(order, ran.code, ran.text)
            if order.is_daemon and not process.is_killed:
                judge.charges.append("a worker has ended by itself")

        hooks = {"on_call": on_call, "on_output": on_output, "on_exit": on_exit}
        process = self.sim.start(order.words, name=name, **hooks)
        if not order.is_daemon:
            self._commands.append(process)
        if fuse:
            self.fuses[process] = fuse
        return process

    def run(self, words, order=None):
        ran = self.start(words, order).wait()
        self.check()
        return ran

    def read(self, words):
        """The JSON of a command that reads only the state, or None if it refuses."""
        ran = self.sim.start([*words, "--json"]).result
        return json.loads(ran.out) if ran.code == 0 else None

    def _show(self, stack):
        shown = self.read(self.sim.words("show", [stack]))
        return shown["resources"] if shown else []

    def attempt(self, words, order):
        """In a storm a command may time out, be interrupted or be killed."""
        dice = self.dice
        fuse = dice.choice([None, None, dice.randint(1, 25), dice.randint(1, 120)])
        process = self.start([*words, "--timeout", f"{dice.choice([10, 45, 90])}s"], order, fuse)
        if dice.random() < 0.05:
            self.cloud.later(dice.uniform(0, 8), lambda: process.send_signal(signal.SIGINT))
        return process

    def await_commands(self):
        while self._commands:
            self._commands.pop().wait()
        self.check()

    def insist(self, words, make_order=Order, drop_hint=None):
        """In the calm it is done, or blocked by what is truly in the way, until that is cleared."""
        advised = []
        for _ in range(MOST_BLOCKS):
            order = make_order()
            order.may_refuse |= bool(advised)  # Any refusal that is not handled here fails below.
            ran = self.run([*words, *advised, "--json"], order)
            if ran.code == 0:
                return
            unknown = re.search(r"neither the template nor the stack has '(\S+)'", ran.err)
            if unknown and unknown[1] in advised:  # A worker has deleted it since the advice.
                assert unknown[1] not in self.judge.take_stock(order.stack), "untrue: it has that"
                advised = []
                continue
            if advice := re.findall(r"To lose its data, pass: (--replace) (\S+)", ran.err):
                advised += (word for pair in advice for word in pair)
                continue
            if drop_hint and "To keep that one, remove this hint" in ran.err:
                drop_hint()
                continue
            halted = re.search(r"update has stopped at \S+ server (\S+) is SHUTOFF", ran.out)
            if halted and halted[1] in self.stopped:  # To Stoker, the new profile has done that.
                self.stopped.remove(halted[1])
                continue
            if "is being purged" in ran.err:
                self.start_worker(self.sim.project)
                self.sim.sleep(60)
                advised = []  # What the advice named has been purged.
                continue
            assert ran.code == 3, f"it neither converged nor is blocked: exit {ran.code}"
            self.tally["blocked"] += 1
            if order.is_delete:
                self._check_what_is_held_back(order.stack)
            self._clear({blocker["id"] for blocker in json.loads(ran.out)["blockers"]})
        raise AssertionError("it is blocked again and again")

    def _check_what_is_held_back(self, stack):
        pins = {name for stranger in self.strangers for name in stranger.pins}
        volumes = self.cloud.cinder.volumes
        # A volume that was moved here may still be attached to a protected server of another stack.
        is_held = any(volumes[key]["attachments"] for key in self.holdings.moved.keys() & volumes)
        if is_held or any(map(weather.is_stuck, volumes.values())):
            pins |= {"volumes", "attachments"}
        needless = self.holdings.ours(stack).keys() - pins
        assert not needless, f"no blocker needs what is left of {needless}"

    def _clear(self, named):
        assert named, "it is blocked, but names no blocker"
        for stranger in [each for each in self.strangers if each.names & named and each.pins]:
            named -= stranger.names
            self.send_away(stranger)
        for volume in list(self.cloud.cinder.volumes.values()):
            if volume["id"] in named and weather.is_stuck(volume):
                self.tell(f"an admin resets volume {volume['id']}")
                named.remove(volume["id"])
                weather.unstick(self.sim, volume)
        for key in self.holdings.moved.keys() & self.cloud.cinder.volumes.keys():
            for server in named & set(self.sim.attached_to(key)):
                self.tell(
                    f"a user detaches volume {key}, which was moved out of its server's stack"
                )
                named.remove(server)
                self.sim.call("servers", "DELETE", f"/{server}/os-volume_attachments/{key}")
                self.sim.sleep(5)
        assert not named, f"these blockers are not true: {named}"

    # Workers

    def start_worker(self, cloud, fuse=None):
        self.start_daemon(["worker", "--state", self.sim.state, "--os-cloud", cloud], fuse)

    def start_daemon(self, words, fuse=None):
        self.kill_worker()
        self.worker = self.start(words, Order(is_daemon=True), fuse)

    def kill_worker(self):
        if self.worker:
            self.worker.kill()
            self.worker.wait()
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
        self.judge.is_calm = False

        def strike(event, is_by_hand):
            if storm == self._storm and (deed := event(self)):
                self.tell(deed)
                if is_by_hand:
                    self.judge.disturb()

        for event in dice.choices(weather.FAULTS, k=dice.randint(0, 3)):
            self.cloud.later(dice.choice([0, dice.uniform(0, 6)]), lambda e=event: strike(e, False))
        for event in dice.choices(mishaps, k=dice.choice([0, 0, 1, 2])):
            self.cloud.later(dice.choice([0, dice.uniform(0, 12)]), lambda e=event: strike(e, True))

    def lull(self):
        self._storm += 1
        self.sim.heal()
        self.cloud.neutron.quotas.limits.clear()
        if not self.worker:  # Time is free, and what was done by hand should be seen next time.
            self.sim.sleep(max(self.judge.disturbed_until - self.sim.now(), 0))

    def calm(self):
        """No more goes wrong, and what is under way has landed."""
        self.await_commands()
        self.lull()
        weather.mend_hardware(self.cloud)
        wait = max([*self.cloud.faults.landings, self.sim.now()]) - self.sim.now()
        if wait > 30 or (self.worker and self.worker.is_killed):
            self.kill_worker()  # It would take long to watch it wait.
        self.fuses.clear()
        self.tell("the faults stop")
        self.sim.sleep(wait + 5)
        self.judge.is_calm = True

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
                name, found = self.holdings.whole_of(name, found)
                is_late = bool(marked_name(found)) and self.judge.has_landed_late(found["id"])
                stranger.late_ground = (name, found) * is_late
                self.welcome(stranger)

    def welcome(self, stranger):
        self.strangers.append(stranger)
        self.tally["strangers"] += 1
        self.tell(f"a stranger {stranger.deed}: {stranger.objects} on {stranger.ground}")
        self.sim.sleep(weather.LAG)

    def send_away(self, stranger):
        self.tell(f"the stranger who {stranger.deed} makes way")
        self.strangers.remove(stranger)
        stranger.leave(self.sim)
