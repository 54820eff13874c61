"""Records existing objects as an owner's entries, so that the usual teardown can delete them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from stoker.base.values import Json
from stoker.engine.model.ledger import ALSO_NEEDS, Ledger
from stoker.engine.model.plan import Plan
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.store.records import Owner, Phase
from stoker.store.specs import RunOptions


@dataclass(eq=False)
class Claim:
    path: str
    kind: str
    seen: Json
    label: str = ""
    fields: Json = field(default_factory=dict)  # Those that its driver cannot read from the object.
    needs: set[str] = field(
        default_factory=set
    )  # The ids of objects that must be deleted after it.
    retain: bool = False
    snapshot: bool = False

    @property
    def id(self) -> str:
        return str(self.seen["id"])


def claim_all(context: Context, owner: Owner, claims: Iterable[Claim], why: str) -> Ledger:
    """The owner's ledger with the claims added. Nothing is stored until `commit`."""
    ledger = context.in_background().ledger(owner)
    for claim in claims:
        driver = ledger.drivers[claim.kind]
        fields = driver.fields_of(claim.seen) | claim.fields
        fields[ALSO_NEEDS] = sorted(claim.needs)
        known = iter(ledger.with_ref(driver.identity(claim.id, fields, claim.seen)))
        entry = next(known, None) or ledger.claim(
            claim.path, claim.kind, claim.label, claim.seen, why, fields
        )
        entry.phase, entry.fields = Phase.LIVE, fields
        entry.retain, entry.snapshot = claim.retain, claim.snapshot
        ledger.save(entry)
    return ledger


def commit(context: Context, ledger: Ledger, action: str, options: RunOptions) -> None:
    """Store the spec and the entries in one transaction, and fence off whoever was at work."""
    with context.store.write():
        runner.submit(context, ledger.owner, action, options, Plan())
        context.store.fence(ledger.owner)
        ledger.flush()
