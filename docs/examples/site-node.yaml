heat_template_version: 2021-04-16
description: One server of site.yaml, in its pool.
parameters:
  network: {type: string}
  subnet: {type: string}
  pool: {type: string}
resources:
  server:
    type: OS::Nova::Server
    properties:
      image: cirros
      flavor: m1.tiny
      networks: [{network: {get_param: network}, subnet: {get_param: subnet}}]
      metadata: {metering.server_group: site}
  member:
    type: OS::Octavia::PoolMember
    properties:
      pool: {get_param: pool}
      subnet: {get_param: subnet}
      address: {get_attr: [server, first_address]}
      protocol_port: 80
