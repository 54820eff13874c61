"""VPNs with no tunnels: every connection comes up at once."""

from neutron_vpnaas.services.vpn import service_drivers


class Tunnels(service_drivers.VpnDriver):
    """As with a real agent, a service stays PENDING_CREATE until it has a connection."""

    def create_vpnservice(self, context, vpnservice):
        router = self.l3_plugin.get_router(context.elevated(), vpnservice["router_id"])
        addresses = {
            "v6_ip" if ":" in fixed["ip_address"] else "v4_ip": fixed["ip_address"]
            for fixed in router["external_gateway_info"]["external_fixed_ips"]
        }
        vpnservice.update({f"external_{key}": value for key, value in addresses.items()})
        self.service_plugin.set_external_tunnel_ips(context, vpnservice["id"], **addresses)

    def create_ipsec_site_connection(self, context, connection):
        active = {"status": "ACTIVE", "updated_pending_status": True}
        report = {
            "id": connection["vpnservice_id"],
            "ipsec_site_connections": {connection["id"]: active},
        }
        self.service_plugin.update_status_by_agent(context.elevated(), [report | active])

    def _nothing(self, *args, **kwargs):
        return None

    update_vpnservice = delete_vpnservice = _nothing
    update_ipsec_site_connection = delete_ipsec_site_connection = _nothing
