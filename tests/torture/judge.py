"""Watches every write that Stoker sends to the cloud, and every exit, for a broken promise.

It knows only what users could: the cloud, what they asked for, and what commands have printed.
A charge begins with its kind: `lost`, `unplanned`, `harmed`, `untrue`, `leaked` or `cut off`.
"""

import itertools
import math
import re
from contextlib import contextmanager
from dataclasses import dataclass

from support.processes import SENDER

from .designs import KEPT_SIZE
from .holdings import is_going, marked_name
from .orders import Order, Plan
from .weather import LAG

READS = ("GET", "HEAD")
SETTLING = 5  # The longest that the cloud takes to finish a change that it has accepted.
ANSWERED = 1  # A request that lands later than this may have been given up by its sender.
_GOOD_REFUSALS = re.compile(
    "still running|pass --yes|looks like a rename|protect|another command|changed meanwhile"
    "|is being purged"
    "|of its own already"  # Both ends of a `moved_from` hint have an object.
)
_DISRUPTIONS = ("resize", "reboot", "os-stop")


@dataclass
class Asset:
    """An object that Stoker has called complete, so that its users rely on it.

    On a volume or a server's own disk they have put data, which lasts as long as this record.
    """

    stack: str
    path: str
    found: dict
    has_data: bool
    is_retained: bool = False
    protected_at: float = math.inf


@dataclass(frozen=True)
class Birth:
    order: Order
    at: float
    is_late: bool


class Judge:
    def __init__(self, sim, holdings, show):
        """`show(stack)` gives the resources that `stoker stack show` lists."""
        self._sim, self._holdings, self._show = sim, holdings, show
        self.orders, self.charges = [], []
        self.assets, self._births = {}, {}
        self.is_calm = False
        self.disturbed_until = 0.0
        self._steps, self._writes = itertools.count(1), []
        self._request, sim.cloud.request = sim.cloud.request, self._watch

    @contextmanager
    def charging(self, order):
        """Callbacks cannot raise, so the schedule collects their charges later."""
        try:
            yield
        except AssertionError as error:
            self.charges.append(f"{str(error).splitlines()[0]} (`{order}`)")

    # What users do and see

    def admit(self, order):
        """It gives the name by which the order's requests are known."""
        order.began_at, order.began_step = self._sim.now(), next(self._steps)
        self.orders.append(order)
        return str(len(self.orders) - 1)

    def disturb(self):
        """The cloud is changed behind Stoker's back, and lists may hide that for a while."""
        self.disturbed_until = self._sim.now() + SETTLING + LAG

    def see_plan(self, order, text):
        if not order.is_saved:
            order.plan = Plan(text)
        order.shown_at = self._sim.now()
        if order.still_spared:
            order.spared &= order.still_spared()
        if not order.stack:
            return
        paths = self.take_stock(order.stack)
        if order.design and not (order.has("--replace") or order.has("--rollback")):
            order.spared = self.kept_by(order.design, paths)
            # Undoing a move brings a volume back to a path that another may have got since.
            volumes = {asset.found["id"] for asset in self.volumes(paths)}
            if len(volumes) > 1 and (moved := volumes & order.plan.moved):
                order.spared &= moved
        if order.has("--keep"):
            order.spared |= {asset.found["id"] for asset in self.volumes(paths)}
        if order.design:
            self._see_deletion_policy(order)

    def _see_deletion_policy(self, order):
        """It also holds for an original that serves again after an unfinished replacement."""
        design = order.design
        for key, asset in self.assets.items():
            if asset.stack == order.stack and asset.found.get("name") == "volume":
                if key in order.plan.moved:  # Going back undoes a move.
                    asset.path = design.volume_path or asset.path
                if design.keeps_volume(asset.path, asset.found, ()):
                    asset.is_retained &= design.retains

    def see_write(self, order):
        order.last_step = next(self._steps)
        order.first_step = min(order.first_step, order.last_step)

    def take_stock(self, stack):
        """Users put data on all that is shown as complete. It gives the paths of what is shown."""
        rows, held = self._show(stack), self._holdings.by_id()
        standing = self._holdings.standing()
        self.assets = {key: asset for key, asset in self.assets.items() if key in standing}
        for row in rows:
            if row["id"] in self.assets:
                self.assets[row["id"]].path, self.assets[row["id"]].stack = row["path"], stack
            if row["id"] in standing and row["status"].endswith("_COMPLETE"):
                self._rely_on(stack, row["path"], row["id"], held, standing)
        return {row["path"]: row["id"] for row in rows}

    def _rely_on(self, stack, path, key, held, standing):
        name, found = held.get(key, ("rules", {}))
        if found.get("status") in ("BUILD", "REBUILD", "ERROR", "creating", "error"):
            return
        has_data = name in ("volumes", "manila shares") or (
            name == "servers" and not found["root_volume"]
        )
        is_retained = name == "volumes" and found["size"] == KEPT_SIZE
        self.assets.setdefault(key, Asset(stack, path, found, has_data, is_retained))
        if name == "servers":
            theirs = {each for stranger in self._holdings.strangers for each in stranger.ids}
            for volume in found["volumes"].keys() & standing - theirs:
                if marked_name(held[volume][1]) and held[volume][1]["name"] != "volume":
                    self._rely_on(stack, f"{path}/disk", volume, held, standing)

    def volumes(self, paths):
        """The assets that are a template's single volume, and have not been replaced."""
        assets = (self.assets.get(key) for key in paths.values())
        return [each for each in assets if each and each.found.get("name") == "volume"]

    def kept_by(self, design, paths):
        """The volumes that there is no reason to destroy on the way to this design."""
        return {
            asset.found["id"]
            for asset in self.volumes(paths)
            if design.keeps_volume(asset.path, asset.found, paths)
        }

    # Writes

    def _watch(self, user, service, method, target, body=None, headers=None):
        if method in READS or service == "keystone" or SENDER not in (headers or {}):
            return self._request(user, service, method, target, body, headers)
        name, sent_at = headers[SENDER].split()
        order, sent_at, now = self.orders[int(name)], float(sent_at), self._sim.now()
        before = self._holdings.standing()
        linked = [each for each in self._holdings.strangers if each.is_linked()]
        status, reply = self._request(user, service, method, target, body, headers)
        if status >= 400:
            return status, reply
        after, is_late = self._holdings.standing(), now - sent_at > ANSWERED
        self._births |= dict.fromkeys(after - before, Birth(order, now, is_late))
        self._writes.append((now, order))
        if is_late:
            self.disturb()
        order.has_written = True
        self._replace_earlier(order)
        action = next(iter(body), "") if target.endswith("/action") else ""
        subject = target.split("/")[-2] if action else ""
        lost = (before - after) | ({subject} if action == "rebuild" else set())
        with self.charging(order):
            for key in sorted(lost):
                self._check_loss(order, sent_at, key)
            for stranger in (each for each in linked if not each.is_linked()):
                is_allowed = self._may_clear(order, sent_at, stranger)
                assert is_allowed, f"harmed: the stranger who {stranger.deed} is cut off"
            if action in _DISRUPTIONS:
                self._check_disruption(order, subject, action)
        for key in lost:
            self.assets.pop(key, None)
        return status, reply

    def _replace_earlier(self, order):
        """An order that has got to work ends what the stack's earlier ones were allowed."""
        for earlier in self.orders:
            is_over = earlier.has_ended and earlier.last_step < order.first_step < math.inf
            if order.design and earlier.stack == order.stack and is_over and earlier is not order:
                earlier.lapsed_at = min(earlier.lapsed_at, self._sim.now())

    def _mandates(self, order, sent_at):
        if not order.is_daemon:
            return [order]
        return [each for each in self.orders if each.shown_at <= sent_at <= each.lapsed_at]

    def _check_loss(self, order, sent_at, key):
        for stranger in (each for each in self._holdings.strangers if key in each.ids):
            is_part = stranger.is_part or self._is_remnant(stranger)
            is_allowed = is_part and self._may_clear(order, sent_at, stranger)
            is_allowed = is_allowed or self._is_purged(order, sent_at, key)
            assert is_allowed, f"harmed: the stranger who {stranger.deed} loses {key}"
            stranger.forfeits.add(key)
            # A port that Nova has made goes some time after its server.
            stranger.forfeits |= {k for k in stranger.ids if self._is_purged(order, sent_at, k)}
        if order.is_purge:
            is_needed = key in order.needed and self._is_alone(order)
            assert not (is_needed or key in order.spared), f"lost: {key} was to be kept"
            assert key not in order.plan.kept, f"untrue: the plan said that {key} would stay"
        if asset := self.assets.get(key):
            assert sent_at <= asset.protected_at, f"lost: {asset.path} {key} is protected"
            kind = "lost: the data of" if asset.has_data else "unplanned: the end of"
            assert self._may_destroy(order, sent_at, key), (
                f"{kind} {asset.path} {key} was not agreed"
            )

    def _is_alone(self, order):
        since = order.began_at - SETTLING - LAG
        others = any(at > since and by is not order for at, by in self._writes)
        return not others and self.disturbed_until < order.began_at

    def _is_purged(self, order, sent_at, key):
        return any(
            each.is_purge and key in each.plan.destroyed and key not in each.spared
            for each in self._mandates(order, sent_at)
        )

    def _may_destroy(self, order, sent_at, key):
        return any(self._allows(each, key) for each in self._mandates(order, sent_at))

    def _allows(self, order, key):
        asset, plan = self.assets[key], order.plan
        if order.is_purge:
            return key not in order.spared and not plan.destroyed.isdisjoint((key, asset.stack))
        if order.stack != asset.stack:
            return False
        if self._is_own_work(order, key):
            return True
        is_released = asset.has_data and not marked_name(asset.found)
        if asset.is_retained or is_released or key in order.spared:
            return False
        if order.is_delete or order.is_unreviewed:
            return True
        if asset.has_data:
            return order.is_agreed and key in plan.losses
        # What holds nothing, such as a pool's member, may have to follow a change made by hand.
        return key in plan.destroyed or self.disturbed_until > order.began_at

    def _is_own_work(self, order, key):
        """Running an unfinished `apply --rollback` again carries on with it, and with its right."""
        birth, since = self._births.get(key), order.shown_at
        makers = [order]
        before = (each for each in self.orders if each.first_step < order.first_step)
        for earlier in sorted(before, key=lambda each: each.first_step, reverse=True):
            if earlier.stack == order.stack and earlier.last_step and order.has("--rollback"):
                if earlier.design is not order.design or not earlier.has("--rollback"):
                    break
                makers, since = [*makers, earlier], earlier.shown_at
        return (
            bool(birth) and birth.at >= since and (birth.order in makers or birth.order.is_daemon)
        )

    def _is_remnant(self, stranger):
        """A purge that was to delete all of it has left just a port, which is then a part."""
        held = self._holdings.by_id()
        left = {held[key][0] for key in stranger.ids & held.keys()}
        return stranger.ids <= stranger.forfeits and left <= {"ports"}

    def _may_clear(self, order, sent_at, stranger):
        """A part or a link goes if the plan names it, or with the object that it hangs on."""
        for mandate in self._mandates(order, sent_at):
            if mandate.is_purge and stranger.is_part and stranger.ids & mandate.spared:
                continue
            if mandate.is_purge and stranger.ids & mandate.plan.destroyed:
                return True
            may_go = stranger.ground or self._is_remnant(stranger)
            if may_go and any(name in mandate.plan.cleared for name in stranger.names):
                return True
            if any(key not in self.assets or self._allows(mandate, key) for key in stranger.ground):
                return True
        return False

    def _check_disruption(self, order, key, action):
        is_reviewed = order.design and not (order.is_unreviewed or order.has("--rollback"))
        if is_reviewed and key in self.assets and self.disturbed_until < order.began_at:
            is_shown = key in order.plan.changed or self._is_own_work(order, key)
            assert is_shown, f"unplanned: {action} of server {key}"

    # Exits

    def see_exit(self, order, code, text):
        order.has_ended = True
        for stranger in self._holdings.strangers:
            stranger.inherit()
        with self.charging(order):
            assert "unexpected" not in text, "a bug has surfaced"
            if code == 2:
                assert not order.has_written, "untrue: it has refused, but has changed the cloud"
                why = text.rpartition("Error: ")[2]
                is_sound = not (order.may_refuse or _GOOD_REFUSALS.search(why))
                assert not is_sound, f"a sound command was refused: {why}"
            if "a later command has taken over" in text.lower() and order.design:
                is_entitled = any(each.may_take_over for each in self._rivals(order))
                assert is_entitled, "cut off: nobody has asked to take over"
            if code == 0:
                self.see_success(order)

    def _rivals(self, order):
        """The orders for the same stack that have written since this one began to.

        If it has found nothing to write, they are those that have written while it ran.
        """
        since = order.first_step if order.last_step else order.began_step
        return [
            each
            for each in self.orders
            if each is not order
            and (each.concerns(order.stack) or order.is_purge)
            and each.last_step > since
        ]

    def see_success(self, order):
        """It is checked at this very moment, unless others have changed things meanwhile."""
        self._replace_earlier(order)
        is_disturbed = self.disturbed_until > order.began_at and not self.is_calm
        if is_disturbed or self._rivals(order):
            return
        if order.on_success:
            order.on_success()
        if order.is_purge:
            left = order.plan.destroyed & self._holdings.by_id().keys()
            assert not left, f"untrue: it has left {left}"
        elif order.is_delete:
            held = self._holdings.ours(order.stack)
            left = {name: [each["id"] for each in found] for name, found in held.items()}
            assert not left or self.has_late_arrival(held), f"leaked: {left}"
        elif order.design and not order.is_partial:
            self._check_apply(order)

    def _check_apply(self, order):
        if moved := self._holdings.moved:  # An earlier revision may have imported one again.
            shown = {row["id"] for row in self._show(order.stack)}
            moved |= {key: order.stack for key in shown if moved.get(key, "") is None}
        design, held = order.design, self._holdings.ours(order.stack)
        design.check(self._sim.cloud, held, ignore_extras=self.has_late_arrival(held))
        going = [each["id"] for found in held.values() for each in found if is_going(each)]
        assert not going or self.has_late_arrival(held), f"untrue: {going} is being deleted"
        for volume in held.get("volumes", []):
            is_spared = volume["name"] == "volume" and volume["id"] in order.plan.certain_losses
            assert not is_spared, f"untrue: the plan said that {volume['id']} would lose its data"
        if order.plan.is_empty and not order.is_saved:
            made = [key for key, birth in self._births.items() if birth.order is order]
            assert not made, f"unplanned: the plan was empty, but it has made {made}"
        for asset in self.volumes(self.take_stock(order.stack)):
            asset.is_retained = design.retains
            if design.protects:
                asset.protected_at = min(asset.protected_at, self._sim.now())

    def has_late_arrival(self, held):
        """Any command sweeps those, but it need not succeed in that while the storm lasts."""
        ids = (each["id"] for found in held.values() for each in found)
        return not self.is_calm and any(map(self.has_landed_late, ids))

    def has_landed_late(self, key):
        return key in self._births and self._births[key].is_late
