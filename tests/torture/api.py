"""Orders through Heat's API. `stoker serve` is then the worker, on the state of the commands."""

from support.services import Service, as_template


def _client(trial):
    """The service is started if it is not there. It is not killed until it has answered."""
    service = Service(trial.sim)
    if not (trial.worker and trial.worker.words[0] == "serve" and not trial.worker.is_killed):
        trial.start_daemon(service.simulated_words)
        trial.sim.sleep(1)
    trial.fuses.pop(trial.worker, None)
    return service


def _url(stack):
    shown = stack.trial.read(stack.words("show"))
    is_there = shown and shown["status"] != "DELETE_COMPLETE"
    return f"/stacks/{stack.name}/{shown['id']}" if is_there else None


def _send(stack, order, method, path, body=None):
    """It gives whether the order was accepted."""
    trial, judge, service = stack.trial, stack.trial.judge, _client(stack.trial)
    order.words = ["API", method, stack.name]
    name = judge.admit(order)
    earlier = [each.design for each in judge.orders if each.stack == stack.name and each.design]
    judge.see_plan(order, "")
    if body and not body["disable_rollback"]:
        # A rollback goes back one template, which is one of these.
        paths = stack.paths()
        order.spared = order.spared.intersection(*(judge.kept_by(each, paths) for each in earlier))
    judge.see_write(order)
    trial.tell(f"#{name} API {method} {path} " + str(body and body | {"template": "..."}))
    answer = service.send(method, f"/orchestration/v1/{trial.sim.project_id}{path}", body)
    trial.tell(f"#{name} is answered with {answer.status} {answer.text}")
    trial.tally["API orders"] += 1
    judge.see_write(order)
    order.first_step = order.last_step
    assert answer.status != 500, "a bug has surfaced"
    if answer.status >= 400:
        order.lapsed_at, order.has_ended = trial.sim.now(), True
    if trial.dice.random() < 0.3:
        trial.fuses[trial.worker] = trial.dice.randint(1, 100)
    return answer.status < 400


def apply(stack):
    dice = stack.trial.dice
    stack.change_design()
    sections, resources = stack.template()
    is_tagged, url = dice.random() < 0.5, _url(stack)
    body = {
        "template": as_template(resources) | sections,
        "disable_rollback": dice.random() < 0.5,
        "tags": ["keep"] * is_tagged,
        "timeout_mins": 1,
    }
    request = ("PUT", url, body) if url else ("POST", "/stacks", body | {"stack_name": stack.name})
    if _send(stack, stack.order(design=stack.design, is_unreviewed=True), *request):
        stack.is_tagged = is_tagged


def delete(stack):
    if url := _url(stack):
        stack.is_tagged = False
        _send(stack, stack.order(is_delete=True, is_unreviewed=True), "DELETE", url)


def await_orders(trial):
    """A status that says complete is the API's exit 0."""
    for order in trial.judge.orders:
        if order.words[0] != "API" or order.has_ended:
            continue
        for _ in range(30):
            shown = trial.read(trial.sim.words("show", [order.stack]))
            status = shown["status"] if shown else "DELETE_COMPLETE"
            if not (status.endswith("_IN_PROGRESS") and trial.worker and trial.worker.is_running):
                break
            trial.sim.sleep(3)
        trial.tell(f"stack {order.stack} is {status}")
        actions = ["DELETE"] if order.is_delete else ["CREATE", "UPDATE"]
        is_done = status in [f"{action}_COMPLETE" for action in actions]
        trial.judge.see_exit(order, 0 if is_done else 1, "")
    trial.check()
    if trial.worker and trial.worker.words[0] == "serve" and trial.dice.random() < 0.7:
        trial.kill_worker()


MOVES = [apply, apply, apply, delete]
