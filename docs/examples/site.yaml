heat_template_version: 2021-04-16
description: A site with a DNS name and TLS, which grows when its servers are busy.
parameters:
  domain: {type: string, description: "Its zone, ending in a dot."}
  pkcs12: {type: string, hidden: true, description: "Its certificate and key, in base64."}
resources:
  network: {type: OS::Neutron::Net}
  subnet:
    type: OS::Neutron::Subnet
    properties: {network: {get_resource: network}, cidr: 10.20.0.0/24}
  certificate:
    type: OS::Barbican::Secret
    properties:
      payload: {get_param: pkcs12}
      payload_content_type: application/octet-stream
      payload_content_encoding: base64
  balancer:
    type: OS::Octavia::LoadBalancer
    properties: {vip_subnet: {get_resource: subnet}}
  listener:
    type: OS::Octavia::Listener
    properties:
      loadbalancer: {get_resource: balancer}
      protocol: TERMINATED_HTTPS
      protocol_port: 443
      default_tls_container_ref: {get_resource: certificate}
  pool:
    type: OS::Octavia::Pool
    properties: {listener: {get_resource: listener}, protocol: HTTP, lb_algorithm: ROUND_ROBIN}
  zone:
    type: OS::Designate::Zone
    properties: {name: {get_param: domain}, email: admin@example.org}
  www:
    type: OS::Designate::RecordSet
    properties:
      zone: {get_resource: zone}
      name: www
      type: A
      records: [{get_attr: [balancer, vip_address]}]
  nodes:
    type: OS::Heat::AutoScalingGroup
    properties:
      min_size: 1
      max_size: 3
      resource:
        type: site-node.yaml
        properties:
          network: {get_resource: network}
          subnet: {get_resource: subnet}
          pool: {get_resource: pool}
  grow:
    type: OS::Heat::ScalingPolicy
    properties:
      auto_scaling_group_id: {get_resource: nodes}
      adjustment_type: change_in_capacity
      scaling_adjustment: 1
  busy:
    type: OS::Aodh::PrometheusAlarm
    properties:
      query: avg(rate(ceilometer_cpu{server_group="site"}[5m])) / 1e9
      comparison_operator: gt
      threshold: 0.8
      alarm_actions: [{get_attr: [grow, alarm_url]}]
