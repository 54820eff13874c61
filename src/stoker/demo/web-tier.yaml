heat_template_version: 2018-08-31
description: A load-balanced web tier, with a log volume that can move between its servers.
parameters:
  logs_on: {type: number, default: 1}
resources:
  network: {type: OS::Neutron::Net}
  subnet:
    type: OS::Neutron::Subnet
    properties: {network: {get_resource: network}, cidr: 10.10.0.0/24}
  router:
    type: OS::Neutron::Router
    properties: {external_gateway_info: {network: public}}
  uplink:
    type: OS::Neutron::RouterInterface
    properties: {router: {get_resource: router}, subnet: {get_resource: subnet}}
  balancer:
    type: OS::Octavia::LoadBalancer
    properties: {vip_subnet: {get_resource: subnet}}
  listener:
    type: OS::Octavia::Listener
    properties: {loadbalancer: {get_resource: balancer}, protocol: HTTP, protocol_port: 80}
  pool:
    type: OS::Octavia::Pool
    properties: {listener: {get_resource: listener}, protocol: HTTP, lb_algorithm: ROUND_ROBIN}
  nodes:
    type: OS::Heat::ResourceGroup
    properties:
      count: 3
      resource_def:
        type: web-node.yaml
        properties: {network: {get_resource: network}, pool: {get_resource: pool}}
  logs:
    type: OS::Cinder::Volume
    properties: {size: 10}
  logs_attachment:
    type: OS::Cinder::VolumeAttachment
    properties:
      volume_id: {get_resource: logs}
      instance_uuid: {get_attr: [nodes, refs, {get_param: logs_on}]}
outputs:
  vip: {value: {get_attr: [balancer, vip_address]}}
  addresses: {value: {get_attr: [nodes, address]}}
