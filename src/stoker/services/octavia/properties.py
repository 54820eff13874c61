"""The properties that several OS::Octavia:: types share."""

from dataclasses import replace

from stoker.base.values import Json
from stoker.schema.properties import TENANT, Prop, Schema, flag, link, one_of

ADMIN_STATE = flag(True, doc="Whether it is enabled.")
COMMON: Schema = {
    "name": Prop(doc="Its name. By default, one made from the stack's and the resource's."),
    "description": Prop(unset="", doc="Free text."),
    "admin_state_up": ADMIN_STATE,
}
PROJECT = replace(TENANT, doc="Its project, which must be the stack's.")
POOL = link("pool", api="pool_id", required=True, fixed=True, doc="The pool that it belongs to.")


def protocol(doc: str, *samples: str) -> Prop:
    choices = ("TCP", "HTTP", "HTTPS", "TERMINATED_HTTPS", "PROXY", "UDP")
    return one_of(*choices, required=True, fixed=True, doc=doc, samples=samples)


def certificates(listener: Json) -> list[str]:
    urls = [listener.get("default_tls_container_ref"), *(listener.get("sni_container_refs") or ())]
    return [url for url in urls if isinstance(url, str)]
