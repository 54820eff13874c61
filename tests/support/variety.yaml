heat_template_version: wallaby
description: The less common properties, spelt in ways that the cloud does not echo.
resources:
  network:
    type: OS::Neutron::Net
    properties: {value_specs: {mtu: 1400}, tags: [b, a], port_security_enabled: "true"}
  subnet:
    type: OS::Neutron::Subnet
    properties:
      network_id: {get_resource: network}
      cidr: 10.7.0.0/24
      gateway_ip: 10.7.0.254
      allocation_pools: [{start: 10.7.0.10, end: 10.7.0.200}]
      host_routes: [{destination: 192.0.2.0/24, nexthop: 10.7.0.5}]
      dns_nameservers: [192.0.2.9, 192.0.2.1]
  side: {type: OS::Neutron::Net}
  six:
    type: OS::Neutron::Subnet
    properties: {network: {get_resource: side}, ip_version: 6, cidr: "FD00:0:0:1::/64", gateway_ip: ""}
  router:
    type: OS::Neutron::Router
    properties: {external_gateway_info: {network: public}, tags: [edge]}
  gateway:
    type: OS::Neutron::Port
    properties: {network: {get_resource: network}, fixed_ips: [{ip_address: 10.7.0.254}]}
  uplink:
    type: OS::Neutron::RouterInterface
    properties: {router: {get_resource: router}, port: {get_resource: gateway}}
  front:
    type: OS::Neutron::SecurityGroup
    properties: {description: Faces the world, rules: [{protocol: 6, remote_ip_prefix: 0.0.0.0/0}]}
  back: {type: OS::Neutron::SecurityGroup}
  inwards:
    type: OS::Neutron::SecurityGroupRule
    properties: {security_group: {get_resource: back}, remote_group: {get_resource: front}}
  outwards:
    type: OS::Neutron::SecurityGroupRule
    properties: {security_group: {get_resource: front}, remote_group: {get_resource: back}, protocol: UDP}
  port:
    type: OS::Neutron::Port
    properties:
      network: {get_resource: network}
      mac_address: FA:16:3E:00:00:AA
      allowed_address_pairs: [{ip_address: 10.7.0.0/28}, {ip_address: 10.7.0.99}]
      security_groups: [{get_resource: back}, default]
  data:
    type: OS::Cinder::Volume
    properties: {size: 1, description: Data, metadata: {count: 1}}
  copy:
    type: OS::Cinder::Volume
    properties: {source_volid: {get_resource: data}}
  server:
    type: OS::Nova::Server
    properties:
      image: cirros
      flavor: m1.small
      config_drive: true
      availability_zone: nova
      security_groups: [{get_resource: front}]
      networks:
        - {subnet: {get_resource: subnet}, fixed_ip: 10.7.0.77}
        - {network: {get_resource: side}}
      block_device_mapping_v2:
        - {volume_id: {get_resource: copy}, boot_index: -1, delete_on_termination: true}
  offline:
    type: OS::Nova::Server
    properties: {image: cirros, flavor: m1.tiny, networks: [{allocate_network: none}]}
  balancer:
    type: OS::Octavia::LoadBalancer
    properties: {vip_subnet: {get_resource: subnet}, vip_address: 10.7.0.8, description: Front}
  address:
    type: OS::Neutron::FloatingIP
    properties: {floating_network: public, port_id: {get_attr: [balancer, vip_port_id]}}
  pool:
    type: OS::Octavia::Pool
    properties:
      loadbalancer: {get_resource: balancer}
      protocol: HTTP
      lb_algorithm: ROUND_ROBIN
      session_persistence: {type: APP_COOKIE, cookie_name: id}
  listener:
    type: OS::Octavia::Listener
    properties:
      loadbalancer: {get_resource: balancer}
      default_pool: {get_resource: pool}
      protocol: HTTP
      protocol_port: "80"
      allowed_cidrs: [198.51.100.0/24, 192.0.2.0/24]
  member:
    type: OS::Octavia::PoolMember
    properties: {pool: {get_resource: pool}, address: 10.7.0.77, protocol_port: 80, tags: [blue]}
  monitor:
    type: OS::Octavia::HealthMonitor
    properties:
      pool: {get_resource: pool}
      type: HTTP
      delay: 5
      timeout: 3
      max_retries: 2
      url_path: /health
      expected_codes: 200
