"""Stands in for Gnocchi and for Aodh's evaluator, in a lab that measures nothing.

Aodh checks a new alarm against Gnocchi's capabilities. `POST /alarms/ID` gives the verdict that
an evaluation would have reached; from there on Aodh's own code records it and calls the actions.
"""

import flask
from aodh import evaluator, service

METHODS = ["mean", "sum", "last", "max", "min", "std", "median", "first", "count"]
STATES = (evaluator.ALARM, evaluator.OK, evaluator.UNKNOWN)


class Verdicts(evaluator.Evaluator):
    def evaluate(self, alarm, state):
        self._refresh(alarm, state, f"Transition to {state} in the lab", {"type": "threshold"})


application = flask.Flask(__name__)
verdicts = Verdicts(service.prepare_service(argv=[], with_gmr=False))


@application.get("/v1/capabilities/", strict_slashes=False)
def capabilities():
    return {"aggregation_methods": METHODS + [f"rate:{method}" for method in METHODS]}


@application.post("/alarms/<alarm_id>")
def give_verdict(alarm_id):
    state = flask.request.get_json(force=True).get("state")
    if state not in STATES:
        return {"description": f"state must be one of {STATES}"}, 400
    for alarm in verdicts._storage_conn.get_alarms(alarm_id=alarm_id):
        if not alarm.enabled:
            return {"description": "a disabled alarm is not evaluated"}, 409
        verdicts.evaluate(alarm, state)
        return {"state": state}
    return flask.abort(404)


@application.errorhandler(404)
def not_found(error):
    return {"description": "not found"}, 404
