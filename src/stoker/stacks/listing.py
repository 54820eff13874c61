"""What lists show of a stack. It is stored beside the spec, so that no list parses a template."""

from stoker.base.masking import Secrets
from stoker.drivers.records import Group
from stoker.schema.limits import weigh
from stoker.stacks.spec import StackSpec, id_at
from stoker.store import listing
from stoker.store.records import Owner
from stoker.store.store import Store

LONGEST_DESCRIPTION = 4096


def describe(owner: Owner, size_of_values: int = 0) -> None:
    spec = StackSpec.of(owner)
    owner.title, owner.user_name = owner.name, spec.settings.user or ""
    owner.tags = listing.tags_as_stored(spec.settings.tags)
    if bundle := spec.stored_inputs and spec.stored_inputs.bundle:
        template = bundle.template(bundle.root)
        secrets = Secrets([*owner.spec.secrets, *bundle.findings.secrets])
        owner.description = secrets.mask(template.description if template else "")
        owner.description = owner.description[:LONGEST_DESCRIPTION]
        texts = (*bundle.templates.values(), *bundle.files.values())
        owner.size = size_of_values + sum(map(len, texts)) + weigh(bundle.parameters)


def fill_in(store: Store, owner: Owner) -> None:
    """For a stack that an earlier release has stored."""
    describe(owner)
    groups = (e for e in store.entries(owner.id) if e.kind == Group.name and e.label)
    listing.fill_in(store, owner, {entry.id: id_at(owner, entry.path) for entry in groups})
