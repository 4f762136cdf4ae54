# What Cluster API 1.13.4 and cluster-autoscaler 1.36 were seen to write, without names and times.
autoscaler:
  at-max:
    autoscalerStatus: Running
    clusterWide:
      health:
        lastProbeTime: '*'
        lastTransitionTime: '*'
        nodeCounts:
          longUnregistered: 0
          registered:
            notStarted: 0
            ready: 5
            suspended: 0
            total: 5
            unready:
              resourceUnready: 0
              total: 0
          unregistered: 0
        status: Healthy
      scaleDown:
        lastProbeTime: '*'
        lastTransitionTime: '*'
        status: NoCandidates
      scaleUp:
        lastProbeTime: '*'
        lastTransitionTime: '*'
        status: NoActivity
    nodeGroups:
    - health:
        cloudProviderTarget: 4
        lastProbeTime: '*'
        lastTransitionTime: '*'
        maxSize: 4
        minSize: 1
        nodeCounts:
          longUnregistered: 0
          registered:
            notStarted: 0
            ready: 4
            suspended: 0
            total: 4
            unready:
              resourceUnready: 0
              total: 0
          unregistered: 0
        status: Healthy
      name: '*'
      scaleDown:
        lastProbeTime: '*'
        lastTransitionTime: '*'
        status: NoCandidates
      scaleUp:
        backoffInfo: {}
        lastProbeTime: '*'
        lastTransitionTime: '*'
        status: NoActivity
    time: '*'
  bad-bounds:
    autoscalerStatus: Running
    clusterWide:
      health:
        lastProbeTime: '*'
        lastTransitionTime: '*'
        nodeCounts:
          longUnregistered: 0
          registered:
            notStarted: 0
            ready: 2
            suspended: 0
            total: 2
            unready:
              resourceUnready: 0
              total: 0
          unregistered: 0
        status: Healthy
      scaleDown:
        lastProbeTime: '*'
        lastTransitionTime: '*'
        status: NoCandidates
      scaleUp:
        lastProbeTime: '*'
        lastTransitionTime: '*'
        status: NoActivity
    time: '*'
  initializing:
    autoscalerStatus: Initializing
    clusterWide:
      health:
        lastProbeTime: null
        lastTransitionTime: null
        nodeCounts:
          longUnregistered: 0
          registered:
            notStarted: 0
            ready: 0
            suspended: 0
            total: 0
            unready:
              resourceUnready: 0
              total: 0
          unregistered: 0
      scaleDown:
        lastProbeTime: null
        lastTransitionTime: null
      scaleUp:
        lastProbeTime: null
        lastTransitionTime: null
    time: '*'
ever:
  Cluster:
  - Available=False NotAvailable
  - Available=True Available
  - Available=Unknown AvailableUnknown
  - ControlPlaneAvailable=False NotAvailable
  - ControlPlaneAvailable=False ObjectDeleted
  - ControlPlaneAvailable=True Available
  - ControlPlaneInitialized=False NotInitialized
  - ControlPlaneInitialized=True Initialized
  - ControlPlaneMachinesReady=False NotReady
  - ControlPlaneMachinesReady=True NoReplicas
  - ControlPlaneMachinesReady=True Ready
  - ControlPlaneMachinesReady=Unknown ReadyUnknown
  - ControlPlaneMachinesUpToDate=True NoReplicas
  - ControlPlaneMachinesUpToDate=True UpToDate
  - Deleting=False NotDeleting
  - Deleting=True DeletionCompleted
  - Deleting=True WaitingForControlPlaneDeletion
  - Deleting=True WaitingForInfrastructureDeletion
  - Deleting=True WaitingForWorkersDeletion
  - InfrastructureReady=False NotReady
  - InfrastructureReady=False ObjectDeleted
  - InfrastructureReady=True Ready
  - Paused=False NotPaused
  - Remediating=False NotRemediating
  - RemoteConnectionProbe=False ProbeFailed
  - RemoteConnectionProbe=True ProbeSucceeded
  - RollingOut=False NotRollingOut
  - RollingOut=True RollingOut
  - RollingOut=Unknown RollingOutUnknown
  - ScalingDown=False NotScalingDown
  - ScalingDown=True ScalingDown
  - ScalingDown=Unknown ScalingDownUnknown
  - ScalingUp=False NotScalingUp
  - ScalingUp=True ScalingUp
  - ScalingUp=Unknown ScalingUpUnknown
  - WorkerMachinesReady=False NotReady
  - WorkerMachinesReady=True NoReplicas
  - WorkerMachinesReady=True Ready
  - WorkerMachinesReady=Unknown ReadyUnknown
  - WorkerMachinesUpToDate=False NotUpToDate
  - WorkerMachinesUpToDate=True NoReplicas
  - WorkerMachinesUpToDate=True UpToDate
  - WorkersAvailable=False NotAvailable
  - WorkersAvailable=True Available
  - WorkersAvailable=True NoWorkers
  - WorkersAvailable=Unknown AvailableUnknown
  KubeadmControlPlane:
  - Available=False NotAvailable
  - Available=True Available
  - CertificatesAvailable=True Available
  - ControlPlaneComponentsHealthy=False NotHealthy
  - ControlPlaneComponentsHealthy=True Healthy
  - ControlPlaneComponentsHealthy=Unknown InspectionFailed
  - Deleting=False NotDeleting
  - Deleting=True DeletionCompleted
  - Deleting=True WaitingForMachineDeletion
  - EtcdClusterHealthy=Unknown InspectionFailed
  - Initialized=False NotInitialized
  - Initialized=True Initialized
  - MachinesReady=False NotReady
  - MachinesReady=True NoReplicas
  - MachinesReady=True Ready
  - MachinesReady=Unknown ReadyUnknown
  - MachinesUpToDate=True NoReplicas
  - MachinesUpToDate=True UpToDate
  - Paused=False NotPaused
  - Remediating=False NotRemediating
  - RollingOut=False NotRollingOut
  - ScalingDown=False NotScalingDown
  - ScalingDown=True ScalingDown
  - ScalingUp=False NotScalingUp
  - ScalingUp=True ScalingUp
  Machine:
  - APIServerPodHealthy=False Deleting
  - APIServerPodHealthy=True Running
  - APIServerPodHealthy=Unknown InspectionFailed
  - Available=False NotReady
  - Available=True Available
  - BootstrapConfigReady=False NotReady
  - BootstrapConfigReady=False ObjectDeleted
  - BootstrapConfigReady=True Ready
  - ControllerManagerPodHealthy=False Deleting
  - ControllerManagerPodHealthy=True Running
  - ControllerManagerPodHealthy=Unknown InspectionFailed
  - Deleting=False NotDeleting
  - Deleting=True DeletionCompleted
  - Deleting=True DrainingNode
  - Deleting=True WaitingForBootstrapDeletion
  - Deleting=True WaitingForInfrastructureDeletion
  - InfrastructureReady=False InstanceCreateFailed
  - InfrastructureReady=False NotReady
  - InfrastructureReady=False ObjectDeleted
  - InfrastructureReady=False ObjectDoesNotExist
  - InfrastructureReady=True Ready
  - NodeHealthy=True NodeHealthy
  - NodeHealthy=Unknown InspectionFailed
  - NodeHealthy=Unknown NodeDoesNotExist
  - NodeKubeadmLabelsAndTaintsSet=True Set
  - NodeKubeadmLabelsAndTaintsSet=Unknown InspectionFailed
  - NodeReady=True NodeReady
  - NodeReady=Unknown InspectionFailed
  - NodeReady=Unknown NodeDoesNotExist
  - Paused=False NotPaused
  - Ready=False NotReady
  - Ready=True Ready
  - Ready=Unknown ReadyUnknown
  - SchedulerPodHealthy=False Deleting
  - SchedulerPodHealthy=True Running
  - SchedulerPodHealthy=Unknown InspectionFailed
  - UpToDate=False NotUpToDate
  - UpToDate=True UpToDate
  - Updating=False NotUpdating
  MachineDeployment:
  - Available=False NotAvailable
  - Available=True Available
  - Available=Unknown WaitingForAvailableReplicasSet
  - Deleting=False NotDeleting
  - Deleting=True Deleting
  - MachinesReady=False NotReady
  - MachinesReady=True NoReplicas
  - MachinesReady=True Ready
  - MachinesReady=Unknown ReadyUnknown
  - MachinesUpToDate=False NotUpToDate
  - MachinesUpToDate=True NoReplicas
  - MachinesUpToDate=True UpToDate
  - Paused=False NotPaused
  - Remediating=False NotRemediating
  - RollingOut=False NotRollingOut
  - RollingOut=True RollingOut
  - ScalingDown=False NotScalingDown
  - ScalingDown=True ScalingDown
  - ScalingUp=False NotScalingUp
  - ScalingUp=True ScalingUp
  MachineSet:
  - Deleting=False NotDeleting
  - Deleting=True Deleting
  - MachinesReady=False NotReady
  - MachinesReady=True NoReplicas
  - MachinesReady=True Ready
  - MachinesReady=Unknown ReadyUnknown
  - MachinesUpToDate=False NotUpToDate
  - MachinesUpToDate=True NoReplicas
  - MachinesUpToDate=True UpToDate
  - Paused=False NotPaused
  - Remediating=False NotRemediating
  - ScalingDown=False NotScalingDown
  - ScalingDown=True ScalingDown
  - ScalingUp=False NotScalingUp
  - ScalingUp=True ScalingUp
settled:
  Cluster:
    conditions:
    - Available=True Available
    - ControlPlaneAvailable=True Available
    - ControlPlaneInitialized=True Initialized
    - ControlPlaneMachinesReady=True Ready
    - ControlPlaneMachinesUpToDate=True UpToDate
    - Deleting=False NotDeleting
    - InfrastructureReady=True Ready
    - Paused=False NotPaused
    - Remediating=False NotRemediating
    - RemoteConnectionProbe=True ProbeSucceeded
    - RollingOut=False NotRollingOut
    - ScalingDown=False NotScalingDown
    - ScalingUp=False NotScalingUp
    - WorkerMachinesReady=True Ready
    - WorkerMachinesUpToDate=True UpToDate
    - WorkersAvailable=True Available
    finalizers:
    - cluster.cluster.x-k8s.io
    owners: []
    status:
      controlPlane:
        availableReplicas: 1
        desiredReplicas: 1
        readyReplicas: 1
        replicas: 1
        upToDateReplicas: 1
      initialization:
        controlPlaneInitialized: true
        infrastructureProvisioned: true
      phase: Provisioned
      workers:
        availableReplicas: 1
        desiredReplicas: 1
        readyReplicas: 1
        replicas: 1
        upToDateReplicas: 1
  KubeadmControlPlane:
    conditions:
    - Available=True Available
    - CertificatesAvailable=True Available
    - ControlPlaneComponentsHealthy=True Healthy
    - Deleting=False NotDeleting
    - EtcdClusterHealthy=Unknown InspectionFailed
    - Initialized=True Initialized
    - MachinesReady=True Ready
    - MachinesUpToDate=True UpToDate
    - Paused=False NotPaused
    - Remediating=False NotRemediating
    - RollingOut=False NotRollingOut
    - ScalingDown=False NotScalingDown
    - ScalingUp=False NotScalingUp
    finalizers:
    - kubeadm.controlplane.cluster.x-k8s.io
    owners:
    - Cluster
    status:
      availableReplicas: 1
      initialization:
        controlPlaneInitialized: true
      readyReplicas: 1
      replicas: 1
      upToDateReplicas: 1
      version: v1.34.2
  Machine:
    conditions:
    - Available=True Available
    - BootstrapConfigReady=True Ready
    - Deleting=False NotDeleting
    - InfrastructureReady=True Ready
    - NodeHealthy=True NodeHealthy
    - NodeReady=True NodeReady
    - Paused=False NotPaused
    - Ready=True Ready
    - UpToDate=True UpToDate
    - Updating=False NotUpdating
    finalizers:
    - machine.cluster.x-k8s.io
    owners:
    - MachineSet
    status:
      initialization:
        bootstrapDataSecretCreated: true
        infrastructureProvisioned: true
      phase: Running
  MachineDeployment:
    conditions:
    - Available=True Available
    - Deleting=False NotDeleting
    - MachinesReady=True Ready
    - MachinesUpToDate=True UpToDate
    - Paused=False NotPaused
    - Remediating=False NotRemediating
    - RollingOut=False NotRollingOut
    - ScalingDown=False NotScalingDown
    - ScalingUp=False NotScalingUp
    finalizers:
    - cluster.x-k8s.io/machinedeployment
    owners:
    - Cluster
    status:
      availableReplicas: 1
      phase: Running
      readyReplicas: 1
      replicas: 1
      upToDateReplicas: 1
  MachineSet:
    conditions:
    - Deleting=False NotDeleting
    - MachinesReady=True Ready
    - MachinesUpToDate=True UpToDate
    - Paused=False NotPaused
    - Remediating=False NotRemediating
    - ScalingDown=False NotScalingDown
    - ScalingUp=False NotScalingUp
    finalizers:
    - cluster.x-k8s.io/machineset
    owners:
    - MachineDeployment
    status:
      availableReplicas: 1
      readyReplicas: 1
      replicas: 1
      upToDateReplicas: 1
