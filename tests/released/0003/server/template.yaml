heat_template_version: '2018-08-31'
resources:
  back:
    properties:
      cidr: 10.2.0.0/24
      network:
        get_resource: network
    type: OS::Neutron::Subnet
  network:
    properties: {}
    type: OS::Neutron::Net
  own:
    properties:
      fixed_ips:
      - subnet:
          get_resource: back
      network:
        get_resource: network
    type: OS::Neutron::Port
  server:
    properties:
      availability_zone: nova
      block_device_mapping_v2:
      - boot_index: 0
        image: cirros
        volume_size: 1
      - boot_index: -1
        delete_on_termination: false
        image: cirros
        volume_size: 1
      - boot_index: -1
        image: cirros
        volume_size: 1
      flavor: m1.tiny
      image: null
      networks:
      - port:
          get_resource: own
      - subnet:
          get_resource: subnet
      - subnet:
          get_resource: back
    type: OS::Nova::Server
  subnet:
    properties:
      cidr: 10.1.0.0/24
      network:
        get_resource: network
    type: OS::Neutron::Subnet
