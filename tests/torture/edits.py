"""What users do to a stack besides applying its whole template: move, protect, review, go back."""

import math

import yaml

from .designs import VOLUME_KEYS
from .orders import Order, Plan


def _volume(stack):
    """The path and id of the stack's single volume."""
    paths = stack.paths()
    return next(((key, paths[key]) for key in VOLUME_KEYS if paths.get(key)), (None, None))


def protect(stack, stacks):
    trial, (path, key) = stack.trial, _volume(stack)
    is_whole = not path or trial.dice.random() < 0.3
    stack.may_be_protected = True
    words = stack.words("protect", *[path] * (not is_whole))
    if trial.run(words, stack.order(may_refuse=True)).code == 0:
        for each in stack.paths().values() if is_whole else [key]:
            if asset := trial.judge.assets.get(each):
                asset.protected_at = min(asset.protected_at, trial.sim.now())


def unprotect(stack, stacks=()):
    if stack.may_be_protected:
        stack.paths()
        for asset in stack.trial.judge.assets.values():
            if asset.stack == stack.name:
                asset.protected_at = math.inf
        stack.trial.run(stack.words("unprotect"), stack.order(may_refuse=True))


def move(stack, stacks):
    trial, (path, key) = stack.trial, _volume(stack)
    if path:
        (new_path,), to = set(VOLUME_KEYS) - {path}, trial.dice.choice(stacks)
        to.may_be_protected |= stack.may_be_protected
        words = stack.words("move", path, new_path, *["--to", to.name] * (to is not stack))
        trial.attempt(words, stack.order(may_refuse=True, other_stack=to.name)).wait()
        for each in (stack, to):
            if key in each.paths().values():
                trial.holdings.moved[key] = each.name


def forget(stack, stacks):
    trial, (path, key) = stack.trial, _volume(stack)
    if path:
        ran = trial.run(stack.words("forget", path, "--yes"), stack.order(may_refuse=True))
        if ran.code != 2 and key not in stack.paths().values():
            trial.holdings.moved[key] = None
            if asset := trial.judge.assets.get(key):
                asset.stack, asset.is_retained = "nobody", False  # An import brings new terms.
        # A replacement that did not finish has left a second one at the path.
        for other in trial.holdings.by_id().keys() & ran.text.split():
            trial.holdings.moved[other] = None
        return ran.code == 0
    return False


def forget_and_import(stack, stacks):
    trial, (path, key) = stack.trial, _volume(stack)
    if forget(stack, stacks) and (path := stack.design.volume_path):
        words = stack.apply_words("--yes")
        file = trial.sim.folder / words[words.index("-t") + 1]
        template = yaml.safe_load(file.read_text())
        template["resources"][path]["metadata"] = {"stoker": {"import": key}}
        words[words.index("-t") + 1] = str(file := file.with_suffix(".import.yaml"))
        file.write_text(yaml.safe_dump(template))
        trial.attempt(words, stack.order(may_refuse=True)).wait()
        if key in stack.paths().values():
            trial.holdings.moved[key] = stack.name


def watch(stack, stacks):
    trial = stack.trial
    trial.run(stack.words("watch", "--every", "10s", "--repair"), stack.order(may_refuse=True))
    trial.start_worker(trial.sim.project, trial.dice.randint(10, 200))
    trial.sim.sleep(trial.dice.uniform(0, 25))


def generate(stack, stacks):
    sim = stack.trial.sim
    words = sim.words("generate", ["-o", sim.folder / "generated.yaml", "--yes"])
    stack.trial.attempt(words, order := Order(may_refuse=True)).wait()
    assert not order.has_written, "unplanned: generate has changed the cloud"


def lose_and_recover(stack):
    """In the calm, after an apply that has worked."""
    trial = stack.trial
    trial.kill_worker()
    unprotect(stack)
    before = {key for key in stack.paths().values() if key in trial.holdings.by_id()}
    trial.run(stack.words("forget", "--force", "--yes"), stack.order())
    words = stack.apply_words(command="recover")
    trial.start(words, stack.order(), trial.dice.randint(1, 60)).wait()
    if not stack.paths():
        trial.run(words, stack.order())
    assert before <= set(stack.paths().values()), "lost: the recovery has missed an object"
    trial.run(stack.apply_words(), order := stack.order(design=stack.design))
    assert not order.has_written, "untrue: the apply after a recovery has changed the cloud"


def apply_in_part(stack, stacks):
    dice = stack.trial.dice
    stack.change_design()
    option = dice.choice(["--only", "--except", "--replace", "--replace", "--prune"])
    paths = [dice.choice(list(stack.design.resources))] * (option != "--prune")
    order = stack.order(design=stack.design, may_refuse=True)
    order.is_partial = option in ("--only", "--except")
    stack.trial.attempt(stack.apply_words("--yes", option, *paths), order)


def apply_revision(stack, stacks):
    trial = stack.trial
    if history := trial.read(stack.words("history")):
        number = trial.dice.randint(1, len(history))
        if shown := trial.read(stack.words("template", "--revision", number, "--show-secrets")):
            stack.design = stack.designs[
                int(yaml.safe_load(shown["files"][shown["template"]])["description"])
            ]
            stack.template()
            words = stack.words("apply", "--yes", "--revision", number)
            trial.attempt(words, stack.order(design=stack.design, may_refuse=True))


def apply_saved_plan(stack, stacks):
    """The stack or the cloud may change between the review and the apply."""
    trial, file = stack.trial, stack.trial.sim.folder / f"{len(stack.trial.judge.orders)}.plan"
    stack.change_design()
    design, words = stack.design, stack.apply_words("--out", file, command="plan")
    ran = trial.attempt(words, stack.order(may_refuse=True)).wait()
    if ran.code == 0:
        trial.tell(ran.out)
        if trial.dice.random() < 0.4:
            trial.dice.choice([apply_in_part, move, protect])(stack, stacks)
        trial.sim.sleep(trial.dice.uniform(0, 8))
        order = stack.order(design=design, plan=Plan(ran.out), is_saved=True, may_refuse=True)
        trial.attempt(stack.words("apply", "--plan", file), order)


MOVES = [protect, protect, unprotect, move, move, forget, apply_revision]
MOVES += [forget_and_import, forget_and_import, watch, generate]
MOVES += [apply_in_part, apply_saved_plan] * 2
