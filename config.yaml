options:
  job-kinds:
    type: string
    default: pytorchjob,tfjob,mpijob,xgboostjob,paddlejob,jaxjob
    description: >-
      The kinds of job to run, separated by commas: any of the default six,
      `trainjob` for Trainer v2, and `appwrapper`. A kind that is taken out keeps its jobs; new
      ones are refused.
  accept-jobs:
    type: boolean
    default: true
    description: >-
      When false, new jobs are refused, and those that exist are still run.
  training-operator-image:
    type: string
    default: docker.io/charmedkubeflow/training-operator:1.9.3-9e9ea13
    description: >-
      Image of the v1 operator, by tag or digest, with or without Pebble.
  replicas:
    type: int
    default: 1
    description: >-
      Pods for each controller, from 1 to 50. All of them admit jobs, and one
      holds the lease and runs them. Juju units do not add pods.
  gang-scheduler:
    type: string
    default: ""
    description: >-
      `volcano`, or the name of a scheduler-plugins scheduler, for v1 jobs.
      That scheduler's PodGroup CRD must be installed. Empty for none.
  watch-namespace:
    type: string
    default: ""
    description: >-
      The only namespace whose v1 jobs are run; jobs elsewhere are stored
      unchecked and get no pods. Empty for all.
  cpu-request:
    type: string
    default: 100m
    description: CPU requested for each controller pod. Empty for none.
  memory-request:
    type: string
    default: 128Mi
    description: Memory requested for each controller pod. Empty for none.
  cpu-limit:
    type: string
    default: ""
    description: CPU limit of each controller pod. Empty for none.
  memory-limit:
    type: string
    default: ""
    description: >-
      Memory limit of each controller pod; GOMEMLIMIT is set to 90% of it.
      Empty for none.
  node-selector:
    type: string
    default: ""
    description: >-
      Labels that a controller pod's node must have, as `key=value,key=value`
      or a YAML map.
  tolerations:
    type: string
    default: ""
    description: >-
      Tolerations of the controller pods, as a Kubernetes list in YAML or JSON,
      or as taints such as `dedicated=infra:NoSchedule`.
  priority-class:
    type: string
    default: ""
    description: Name of the controller pods' PriorityClass.
  labels:
    type: string
    default: ""
    description: >-
      Labels for every object, pod and probe job of the charm, as
      `key=value,key=value` or a YAML map.
  deployment-patch:
    type: string
    default: ""
    description: >-
      YAML that maps a component's ID, or `all`, to a strategic merge patch of
      its Deployment. The controller's container is named `training-operator`.
  host-network:
    type: boolean
    default: false
    description: >-
      Run the controllers on their nodes' network, for an API server that cannot
      reach pod addresses. A pod is then stopped before its successor starts.
  image-pull-secrets:
    type: string
    default: ""
    description: >-
      Secrets in the model's namespace that pull the controllers' images,
      separated by commas.
  pytorch-init-image:
    type: string
    default: ""
    description: >-
      Image of the init container in PyTorchJob workers. Empty for the
      operator's own choice.
  mpi-kubectl-image:
    type: string
    default: ""
    description: >-
      Image that delivers kubectl to MPIJob launchers. Empty for the operator's
      own choice.
  controller-threads:
    type: int
    default: 0
    description: >-
      Workers for each v1 kind of job, up to 1000, and no more than
      `kube-api-qps` can feed. 0 lets the charm choose; upstream has 1.
  kube-api-qps:
    type: int
    default: 0
    description: >-
      Requests per second that the v1 operator may send to the API server. The
      other controllers get this or upstream's rate, whichever is higher. 0 lets
      the charm choose; upstream's v1 operator has 20.
  kube-api-burst:
    type: int
    default: 0
    description: >-
      Requests that a controller may send at once, likewise. 0 lets the charm
      choose; upstream's v1 operator has 30.
  log-level:
    type: string
    default: ""
    description: >-
      `debug`, `info`, `error`, or a verbosity from 0 to 10. Empty for each
      controller's own level, which is `debug` for the v1 operator.
  protect-crds:
    type: boolean
    default: true
    description: >-
      Refuse anyone's attempt to delete the charm's CRDs, which would delete
      every job. `purge-crds` still works. Needs Kubernetes 1.30.
  watcher:
    type: boolean
    default: true
    description: >-
      Keep a process beside the leader that wakes the charm when something
      changes in the cluster. Without it, the charm looks at each hook only.
  webhook-tls-secret:
    type: string
    default: ""
    description: >-
      A Secret of yours in the model's namespace with the webhooks' serving certificate
      (`tls.crt`, `tls.key`, `ca.crt`). Empty for certificates from the charm or
      the `certificates` relation.
  trainer-image:
    type: string
    default: ghcr.io/kubeflow/trainer/trainer-controller-manager:v2.4.0
    description: Image of the Trainer v2 controller.
  jobset-image:
    type: string
    default: registry.k8s.io/jobset/jobset:v0.13.0
    description: >-
      Image of the JobSet controller. Unused when the cluster has a JobSet of
      its own.
  lws-image:
    type: string
    default: registry.k8s.io/lws/lws:v0.10.0
    description: >-
      Image of the LeaderWorkerSet controller, which comes with the runtime
      `torch-distributed-with-cache`. Unused when the cluster has one of its own.
  trainer-runtimes:
    type: string
    default: torch-distributed
    description: >-
      Which ClusterTrainingRuntimes to install, separated by commas: any of
      upstream's, and `mpi-distributed`.
  trainer-runtime-registry:
    type: string
    default: ""
    description: >-
      A mirror such as `mirror.example:5000/ml` that replaces the registry of
      every image in those runtimes.
  runtime-patch:
    type: string
    default: ""
    description: >-
      YAML that maps a runtime's name, or `all`, to a strategic merge patch of
      it, such as an image, a volume, variables or tolerations. Jobs that exist
      keep the runtime as it was.
  job-restarts:
    type: int
    default: 6
    description: >-
      How often a new TrainJob of the charm's runtimes is restarted as a whole
      when a rank fails. A restart replaces its pods, with their `emptyDir`, and
      force-deletes those on an unreachable node once Kubernetes has evicted
      them. An eviction or a node's fault does not count. At 0, each container
      of any job restarts in its pod, as upstream's do.
  avoid-bad-nodes:
    type: boolean
    default: true
    description: >-
      Keeps new jobs off suspect nodes, and a job's next attempt off the node of
      its first rank to fail. For that, a pod that has crashed or cannot start
      may be replaced. No node is cordoned or tainted.
  hang-timeout:
    type: string
    default: ""
    description: >-
      A duration such as `45m`. A job with GPUs whose ranks have all logged
      nothing for this long is restarted as a whole. A job's annotation
      `charm.training-operator/hang-timeout` takes its place. Empty for never.
  lost-node-timeout:
    type: string
    default: ""
    description: >-
      A duration such as `60s`. When a node has been unreachable this long, the
      charm force-deletes the pods of training jobs on it, so that their
      controllers replace them. A node that is only cut off may still run those
      pods, and write checkpoints beside their replacements. Nothing is deleted
      while most nodes are unreachable. Empty for never.
  clean-pod-policy:
    type: string
    default: ""
    description: >-
      The `cleanPodPolicy` of v1 jobs that state none. With `Running`, the pods
      that still run when a job has finished are deleted, with their logs, and
      those that have ended stay. `None` leaves all. Empty for `Running` with
      queues, and `None` without.
  run-retention:
    type: string
    default: 30d
    description: >-
      How long a job's TrainingRun is kept after the job has finished or been
      deleted, and so how far back the action `usage` sees. A shorter time
      deletes the older runs at once. It never deletes a job.
  feature-gates:
    type: string
    default: ""
    description: >-
      Feature gates of Trainer and JobSet, such as `TrainJobStatus=true`,
      separated by commas. The ports and rights that a gate needs come with it.
  queues:
    type: string
    default: ""
    description: >-
      YAML that maps a queue's name to its `namespaces` (names or patterns), its
      `quota` (GPUs by number or by type), and optionally `borrow`, `weight`,
      `max-time`, `requeue`, `preempt`, `queue-pods`, `hold` and `strict`. Jobs,
      and other pods with GPUs, wait until the quota has room. A training job is
      suspended, and loses its pods, when it reaches `max-time`, is preempted, or
      cannot get a node for each pod. Turns Kueue on.
  gpu-type-label:
    type: string
    default: nvidia.com/gpu.product
    description: >-
      The node label whose values are the types of GPU that `queues` names.
  placement:
    type: string
    default: ""
    description: >-
      `node` admits a queued job only when the nodes can hold all its pods now.
      Node labels from the widest down, such as `example.com/rack,node`, also pack
      it into as few of those as will do. A cluster autoscaler then sees no
      waiting pod. A queued job's pods on a node that has been unreachable for
      `lost-node-timeout`, or else for 2 minutes, are force-deleted and move.
  kueue:
    type: boolean
    default: false
    description: >-
      Run Kueue for the enabled kinds even without `queues`, for queues of your
      own. A Kueue that the cluster already has is used instead.
  kueue-image:
    type: string
    default: registry.k8s.io/kueue/kueue:v0.19.2
    description: >-
      Image of Kueue. Unused when the cluster has a Kueue of its own.
  appwrapper-image:
    type: string
    default: quay.io/ibm/appwrapper:v1.2.3
    description: Image of the AppWrapper controller.
