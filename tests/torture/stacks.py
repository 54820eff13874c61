"""Users who work on one or two stacks at once: with commands, through the API, and by purging."""

from functools import partial

from . import api, edits, purges, strangers, weather
from .designs import KEPT_SIZE, VOLUME_KEYS, Design, draw_theme
from .holdings import marked_name
from .orders import Order


class Stack:
    def __init__(self, trial, name):
        self.trial, self.name, self.theme = trial, name, draw_theme(trial.dice)
        self.designs = []  # Each template's description is its place in this list.
        self.design = self.draw()
        self.is_tagged = False  # With `keep`.
        self.may_be_protected = False

    def draw(self):
        design = Design(self.trial.dice, self.theme, self.name)
        self.designs.append(design)
        return design

    def change_design(self):
        """A user tries again, goes back to an earlier template, or writes a new one."""
        dice = self.trial.dice
        earlier = dice.choice([self.design, dice.choice(self.designs)])
        self.design = earlier if dice.random() < 0.4 else self.draw()

    def template(self):
        """It is about to be applied."""
        self.trial.tell(self.design.resources)
        self.may_be_protected |= bool(self.design.protects)
        return {"description": str(self.designs.index(self.design))}, self.design.resources

    def words(self, command, *more):
        return self.trial.sim.words(command, [self.name, *more])

    def apply_words(self, *more, command="apply"):
        sections, resources = self.template()
        file = f"{self.name}{sections['description']}.yaml"
        return self.words(
            command, "-t", self.trial.sim.template(resources, file, **sections), *more
        )

    def order(self, **terms):
        return Order(self.name, **terms)

    def paths(self):
        return self.trial.judge.take_stock(self.name)


def apply(stack):
    dice = stack.trial.dice
    stack.change_design()
    chances = {"--yes": 0.9, "--rollback": 0.3, "--take-over": 0.5}
    options = [option for option, chance in chances.items() if dice.random() < chance]
    stack.trial.attempt(stack.apply_words(*options), stack.order(design=stack.design))


def delete(stack):
    keeps = stack.trial.dice.random() < 0.15 and stack.paths().keys() & VOLUME_KEYS
    options = [word for path in sorted(keeps or ()) for word in ("--keep", path)]
    stack.is_tagged = False
    order = stack.order(is_delete=True, may_refuse=True)
    stack.trial.attempt(stack.words("delete", "--yes", *options), order)


def _drop_hint(stack):
    """Only the user can choose between two volumes at the ends of a `moved_from`."""
    assert all(map(stack.paths().get, VOLUME_KEYS)), "untrue: only one of them has a volume"
    stack.design.drop_move()
    stack.apply_words()  # It writes the template again.


def _finish(stack):
    """In the calm, the last template can be applied, and then the stack can be deleted."""
    trial = stack.trial
    if trial.dice.random() < 0.6 or not stack.paths():
        edits.unprotect(stack)
        order = partial(stack.order, design=stack.design)
        trial.insist(stack.apply_words("--yes"), order, partial(_drop_hint, stack))
        if trial.dice.random() < 0.15 and not trial.strangers:
            edits.lose_and_recover(stack)
    edits.unprotect(stack)
    trial.insist(stack.words("delete", "--yes"), partial(stack.order, is_delete=True))


def _check_nothing_is_left(trial, stacks):
    """But for volumes that were to stay, and those have lost their markers."""
    orders = trial.judge.orders
    may_stay = any(design.retains for stack in stacks for design in stack.designs)
    may_stay |= any(order.is_delete and order.has("--keep") for order in orders)

    def is_released(volume):
        is_forgotten = trial.holdings.moved.get(volume["id"], "") is None
        is_kept = volume["size"] == KEPT_SIZE or (may_stay and volume["name"] == "volume")
        return is_forgotten or (is_kept and not marked_name(volume))

    left = [
        f"{name} {found['id']}"
        for name, held in trial.ours().items()
        for found in held
        if not (name == "volumes" and is_released(found))
    ]
    assert not left, f"leaked: {left}"
    assert not {server for server, _ in trial.cloud.nova.sessions} - trial.cloud.nova.servers.keys()


def play(trial):
    sim, dice = trial.sim, trial.dice
    stacks = [Stack(trial, name) for name in ("web", "shop")[: dice.choice([1, 1, 1, 2])]]
    moves = [*[apply] * 5, delete, delete]
    moves += dice.choice(
        [
            [],
            api.MOVES * 2,
            [partial(purges.purge, stacks=stacks)] * 4 + api.MOVES[:1],
            [partial(move, stacks=stacks) for move in edits.MOVES],
        ]
    )
    for stack in stacks:
        if dice.random() < 0.5:
            trial.start(stack.apply_words("--yes"), stack.order(design=stack.design))
    trial.await_commands()
    for _ in range(dice.randint(2, 3)):
        if dice.random() < 0.3:
            trial.let_in_a_stranger()
        if dice.random() < 0.15:
            trial.start_worker(sim.project, dice.randint(10, 200))
        trial.storm(weather.MISHAPS)
        stack = dice.choice(stacks)
        dice.choice(moves)(stack)
        while dice.random() < 0.25:
            sim.sleep(dice.choice([0, dice.uniform(0, 1), dice.uniform(0, 6)]))
            dice.choice(moves)(dice.choice([stack, dice.choice(stacks)]))
        trial.await_commands()
        api.await_orders(trial)
        trial.lull()
    trial.calm()
    for stack in stacks:
        _finish(stack)
        if "key" in stack.theme and dice.random() < 0.5:
            trial.kill_worker()
            trial.welcome(strangers.key_of_same_name(sim, stack.name))
            trial.run(stack.words("delete", "--yes"))
    _check_nothing_is_left(trial, stacks)
