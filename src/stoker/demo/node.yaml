type: os.nova.server
version: 1.0
properties:
  flavor: m1.tiny
  image: cirros
  networks:
    - network: private
      floating_network: public
  block_device_mapping_v2:
    - source_type: blank
      destination_type: volume
      volume_size: 1
