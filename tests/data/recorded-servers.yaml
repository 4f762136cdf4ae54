# What CAPO 0.14 wrote on Nova 34 and Neutron 29, in the form of tests/support/recorded_servers.py.
quota:
  status: {ready: false, instanceState: ERROR}
  condition:
    status: "False"
    reason: InstanceCreateFailed
    severity: Error
    message: >-
      error creating Openstack instance: Expected HTTP response code [200 202] when accessing
      [POST URL/v2.1/servers], but got 403 instead: {"forbidden": {"code": 403, "message":
      "Quota exceeded for instances: Requested 1, but already used 2 of 2 instances"}}
  warnings:
    Failedcreateserver: >-
      Failed to create server NAME: Expected HTTP response code [200 202] when accessing
      [POST URL/v2.1/servers], but got 403 instead: {"forbidden": {"code": 403, "message":
      "Quota exceeded for instances: Requested 1, but already used 2 of 2 instances"}}
  machine: {phase: Provisioning, Deleting: NotDeleting}
no_valid_host:
  status: {ready: false, instanceState: ERROR, instanceID: ID}
  condition: {status: "False", reason: InstanceStateError, severity: Error}
  warnings: {}
  machine: {phase: Provisioning, Deleting: NotDeleting}
port:
  status: {ready: false}
  condition: null
  warnings:
    Failedcreateport: >-
      Failed to create port NAME-0: Expected HTTP response code [201 202] when accessing
      [POST URL/v2.0/ports], but got 409 instead: {"NeutronError": {"type": "OverQuota", "message":
      "Quota exceeded for resources: ['port'].", "detail": ""}}
  machine: {phase: Provisioning, Deleting: NotDeleting}
active:
  status: {ready: true, instanceState: ACTIVE, instanceID: ID}
  condition: {status: "True"}
  warnings: {}
  machine: {phase: Running, Deleting: NotDeleting}
delete:
  status: {ready: true, instanceState: ACTIVE, instanceID: ID}
  condition: {status: "True"}
  warnings: {}
  machine: {phase: Deleting, Deleting: WaitingForInfrastructureDeletion}
