STATUS = "provisioning_status"


def test_a_balancer_and_what_is_under_it(world, cloud):
    network, subnet = cloud.subnet()
    made = cloud.new("loadbalancers", vip_subnet_id=subnet, tags=["owner", "m:1"])
    cloud.shows("a create takes time", made[STATUS], "PENDING_CREATE")
    balancer, at = made["id"], f"/loadbalancers/{made['id']}"
    cloud.lists("its tag finds it at once", "/loadbalancers?tags=owner", balancer)
    cloud.lists("another does not", "/loadbalancers?tags=stranger")
    cloud.answers("a stranger is refused, not told it is gone", f"GET {at}", 403, by="other")

    def idle():
        world.until(lambda: world.get("loadbalancers", balancer)[STATUS] == "ACTIVE")

    def add(collection, **fields):
        child = cloud.new(collection, **fields)["id"]
        idle()
        return child

    def write(reason, request, status, body=None):
        cloud.answers(reason, request, status, body=body)
        idle()

    idle()
    port = world.get("loadbalancers", balancer)["vip_port_id"]
    device = {"device_id": f"lb-{balancer}", "device_owner": "Octavia"}
    cloud.shows("its port names it", world.get("ports", port), device)
    http = {"loadbalancer_id": balancer, "protocol": "HTTP", "protocol_port": 80}
    listener = add("listeners", **http)
    behind = {"listener_id": listener, "protocol": "HTTP", "lb_algorithm": "ROUND_ROBIN"}
    pool = add("pools", **behind)
    check = {"pool_id": pool, "type": "TCP", "delay": 5, "timeout": 2, "max_retries": 2}
    monitor = add("healthmonitors", **check)
    policy = add(
        "l7policies", listener_id=listener, action="REDIRECT_TO_POOL", redirect_pool_id=pool
    )
    family = {"loadbalancers": [{"id": balancer}], "listeners": [{"id": listener}]}
    cloud.shows(
        "a pool shows its kin", world.get("pools", pool), family | {"healthmonitor_id": monitor}
    )
    shown = {"pools": [{"id": pool}], "url_path": None}
    cloud.shows("a TCP monitor has no path", world.get("healthmonitors", monitor), shown)
    usual = {"healthmonitor": {"url_path": "/"}}
    cloud.answers("and takes none", f"PUT /healthmonitors/{monitor}", 400, body=usual)
    rules = f"/l7policies/{policy}/rules"
    rule = {"type": "HEADER", "compare_type": "EQUAL_TO", "key": "X-A", "value": "a"}
    write("a rule is added", f"POST {rules}", 201, {"rule": rule})
    retyped = {"rule": rule | {"type": "PATH"}}
    write("and changed", f"PUT {rules}/{cloud.listed(rules)[0]['id']}", 200, retyped)
    cloud.shows("which clears an unused key", cloud.listed(rules)[0], {"key": None})
    cloud.pages("/pools", pool)

    members = f"/pools/{pool}/members"

    def member(number, **more):
        return {"address": f"10.0.0.{number}", "protocol_port": 80, **more}

    def by_address(field):
        return sorted((each["address"], each[field]) for each in cloud.listed(members))

    write("a member is added", f"POST {members}", 201, {"member": member(1, tags=["old"])})
    ((_, first),) = by_address("id")
    batch = {"members": [member(1, tags=["taken"]), member(2, tags=["m:2"])]}
    write("a batch is accepted", f"PUT {members}?additive_only=true", 202, batch)
    tags = [("10.0.0.1", ["taken"]), ("10.0.0.2", ["m:2"])]
    cloud.shows("each has its marker", by_address("tags"), tags)
    cloud.shows("a twin is taken over, not refused", by_address("id")[0][1], first)
    write("another is too", f"PUT {members}?additive_only=true", 202, {"members": [member(3)]})
    cloud.shows("an additive batch spares the rest", len(cloud.listed(members)), 3)
    write("so is a plain one", f"PUT {members}", 202, {"members": [member(2)]})
    cloud.shows("which does not", by_address("protocol_port"), [("10.0.0.2", 80)])

    nowhere = {"loadbalancer": {"vip_subnet_id": network}}
    for reason, request, body, *answer in [
        ("a member that is gone is named", f"GET {members}/{first}", None, 404, first),
        ("one member an endpoint", f"POST {members}", {"member": member(2)}, 409),
        ("one listener a port", "POST /listeners", {"listener": http | {"protocol": "TCP"}}, 409),
        ("one default pool a listener", "POST /pools", {"pool": behind}, 409),
        ("one monitor a pool", "POST /healthmonitors", {"healthmonitor": check}, 409),
        ("a missing subnet is no 404", "POST /loadbalancers", nowhere, 400),
        ("a policy holds its pool", f"DELETE /pools/{pool}", None, 409),
        ("children hold their balancer", f"DELETE {at}", None, 400),
    ]:
        cloud.answers(reason, request, *answer, body=body)
    write("UDP has its own ports", "POST /listeners", 201, {"listener": http | {"protocol": "UDP"}})

    write("a listener goes", f"DELETE /listeners/{listener}", 204)
    cloud.answers("with its policies", f"GET /l7policies/{policy}", 404, policy)
    cloud.shows("but not its pool", world.get("pools", pool), {"listeners": []})
    write("a pool goes", f"DELETE /pools/{pool}", 204)
    cloud.answers("with its monitor", f"GET /healthmonitors/{monitor}", 404, monitor)
    cloud.answers("its members' path names it", f"GET {members}", 404, pool)

    cloud.answers("a cascade is accepted", f"DELETE {at}?cascade=true", 204)
    world.until(lambda: not world.get("loadbalancers", balancer))
    cloud.lists("it takes the children", f"/listeners?project_id={world.project_id}")
    cloud.lists("and the port", f"/ports?network_id={network}")


def test_a_port_that_a_balancer_is_given_stays_the_users(world, cloud):
    network, _ = cloud.subnet()
    port = world.make("ports", network_id=network)
    balancer = world.make("loadbalancers", **world.as_vip(port))
    cloud.shows("it names the port", world.get("loadbalancers", balancer)["vip_port_id"], port)
    unmarked = {"name": "", "device_id": "", "device_owner": ""}
    cloud.shows("nothing shows that it is in use", world.get("ports", port), unmarked)
    world.destroy("loadbalancers", balancer)
    cloud.lists("it outlives the balancer", f"/ports?network_id={network}", port)
