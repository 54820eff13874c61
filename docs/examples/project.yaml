heat_template_version: 2021-04-16
description: A new project with a user, quotas and a network. An admin applies it.
parameters:
  team: {type: string}
  password: {type: string, hidden: true}
resources:
  project:
    type: OS::Keystone::Project
    properties: {name: {get_param: team}}
  user:
    type: OS::Keystone::User
    properties:
      name: {get_param: team}
      password: {get_param: password}
      default_project: {get_resource: project}
      roles: [{role: member, project: {get_resource: project}}]
  compute_quota:
    type: OS::Nova::Quota
    properties: {project: {get_resource: project}, instances: 20, cores: 40}
  volume_quota:
    type: OS::Cinder::Quota
    properties: {project: {get_resource: project}, gigabytes: 500}
  network:
    type: OS::Neutron::Net
    properties: {name: private, tenant_id: {get_resource: project}}
  subnet:
    type: OS::Neutron::Subnet
    properties:
      network: {get_resource: network}
      cidr: 10.0.0.0/24
      tenant_id: {get_resource: project}
outputs:
  project: {value: {get_resource: project}}
