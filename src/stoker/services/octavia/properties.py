"""OS::Octavia:: types, which also go by their old OS::Neutron::LBaaS:: names."""

from stoker.schema.properties import (
    ADMIN_STATE,
    TEXT,
    Prop,
    Schema,
    between,
    one_of,
)

COMMON: Schema = {"name": TEXT, "description": TEXT, "admin_state_up": ADMIN_STATE}
PROTOCOL = one_of("TCP", "HTTP", "HTTPS", "TERMINATED_HTTPS", "PROXY", "UDP", required=True)
PORT_NUMBER = between(1, 65535, required=True)
POOL = Prop(api="pool_id", names="pool", required=True)
