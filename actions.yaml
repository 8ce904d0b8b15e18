diagnose:
  description: >-
    Checks each link from the charm's rights to the admission of every kind of
    job, and fails with the cause and the remedy if one is broken, or if a node
    is suspect.
  additionalProperties: false
diff:
  description: >-
    Shows what a reconcile would change first, by object and field. Writes
    nothing, and hides Secret data.
  params:
    queues:
      type: [string, object]
      # Without this, Juju fails on an object.
      properties: {}
      description: >-
        A value for the option `queues`. Shows instead which waiting jobs could
        then start, which never could, and which running ones could be stopped.
  additionalProperties: false
reconcile:
  description: >-
    Does now what any hook does, and lists what changed. Also installs again
    after purge-crds. Needs the leader.
  additionalProperties: false
list-jobs:
  description: >-
    Lists the newest jobs with their state, age, GPUs and the reason if they are
    stuck, and counts all that match.
  params:
    namespace:
      type: string
      default: ""
      description: Only jobs in this namespace.
    kind:
      type: string
      default: ""
      description: Only jobs of this kind, such as `pytorchjob`.
    name:
      type: string
      default: ""
      description: Only jobs with this name.
    state:
      type: string
      default: ""
      description: >-
        Only jobs in these states, separated by commas: `created`, `queued`,
        `running`, `restarting`, `suspended`, `succeeded` or `failed`.
    older-than:
      type: string
      default: ""
      description: >-
        Only jobs created at least this long ago, such as `30d` or `12h`.
    newer-than:
      type: string
      default: ""
      description: Only jobs created less than this long ago.
    limit:
      type: integer
      default: 50
      minimum: 0
      maximum: 500
      description: >-
        How many jobs to list, at most 500. The totals count them all.
  additionalProperties: false
list-gpus:
  description: >-
    Accounts for every GPU of the cluster's nodes by type and by namespace:
    working, idle or free. Names the ten greatest wastes, with the command that
    frees each.
  params:
    resources:
      type: string
      default: ""
      description: >-
        Further resources to count as GPUs, separated by commas. The message
        names those that were left out.
  additionalProperties: false
clear-nodes:
  description: >-
    Ends the suspicion of nodes at once, so that jobs use them again. Only later
    evidence counts against them.
  params:
    nodes:
      type: string
      description: Their names, separated by commas.
  required: [nodes]
  additionalProperties: false
explain-job:
  description: >-
    Says why a job is stuck or has failed, and what to do. Shows its pods, its
    attempts, its recent warnings and a crashed container's last lines.
  params:
    name:
      type: string
      description: The job's name.
    namespace:
      type: string
      default: ""
      description: The job's namespace. Empty to look in all.
    kind:
      type: string
      default: ""
      description: The job's kind, if several jobs have the name.
  required: [name]
  additionalProperties: false
usage:
  description: >-
    Gives GPU-hours, jobs, waits and failures for a period, by queue, namespace,
    user or type of GPU.
  params:
    since:
      type: string
      default: 7d
      description: The period's start, as an age such as `30d`, or a time in UTC such as `2026-03-01`.
    until:
      type: string
      default: ""
      description: The time before which it ends, in the same forms. Empty for now.
    by:
      type: string
      default: namespace
      description: Any of `queue`, `namespace`, `user` and `type`, separated by commas.
    format:
      type: string
      default: yaml
      description: With `csv`, the rows are for a spreadsheet.
  additionalProperties: false
smoke-test:
  description: >-
    Runs a small job of each enabled kind to its end, reports the times,
    explains a failure, and deletes those jobs. Use `--wait=5m`.
  params:
    kind:
      type: string
      default: ""
      description: Only this kind.
    namespace:
      type: string
      default: ""
      description: >-
        Where to run the jobs. Empty for watch-namespace, or else the model's
        namespace, or `default` if the model's pod security refuses them.
    image:
      type: string
      default: ""
      description: >-
        An image in which to run `true`. Empty for each controller's own image,
        which the cluster has already.
    timeout:
      type: integer
      default: 180
      minimum: 1
      maximum: 420
      description: Seconds to wait for the jobs, at most 420.
  additionalProperties: false
suspend-jobs:
  description: >-
    Suspends unfinished jobs. Their pods end, and work that they have not saved
    is lost. Queued jobs give their quota back. Only previews, unless dry-run is false.
  params:
    namespace:
      type: string
      default: ""
      description: Only jobs in this namespace.
    kind:
      type: string
      default: ""
      description: Only jobs of this kind, such as `pytorchjob`.
    name:
      type: string
      default: ""
      description: Only jobs with this name.
    state:
      type: string
      default: ""
      description: Only jobs in these states, as for list-jobs.
    older-than:
      type: string
      default: ""
      description: >-
        Only jobs created at least this long ago, such as `30d` or `12h`.
    newer-than:
      type: string
      default: ""
      description: Only jobs created less than this long ago.
    dry-run:
      type: boolean
      default: true
      description: Only show which jobs would be changed.
  additionalProperties: false
resume-jobs:
  description: >-
    Resumes the jobs that suspend-jobs suspended, each once its old pods are
    gone. After Kueue is turned off, it also starts the jobs that were waiting.
  params:
    namespace:
      type: string
      default: ""
      description: Only jobs in this namespace.
    kind:
      type: string
      default: ""
      description: Only jobs of this kind, such as `pytorchjob`.
    name:
      type: string
      default: ""
      description: Only jobs with this name.
    state:
      type: string
      default: ""
      description: Only jobs in these states, as for list-jobs.
    older-than:
      type: string
      default: ""
      description: >-
        Only jobs created at least this long ago, such as `30d` or `12h`.
    newer-than:
      type: string
      default: ""
      description: Only jobs created less than this long ago.
    dry-run:
      type: boolean
      default: false
      description: Only show which jobs would be changed.
  additionalProperties: false
prune-jobs:
  description: >-
    Deletes finished jobs, with their pods and logs. Only previews, unless
    dry-run is false.
  params:
    older-than:
      type: string
      description: >-
        Only jobs that finished at least this long ago, such as `30d`.
    namespace:
      type: string
      default: ""
      description: Only jobs in this namespace.
    kind:
      type: string
      default: ""
      description: Only jobs of this kind, such as `pytorchjob`.
    name:
      type: string
      default: ""
      description: Only jobs with this name.
    state:
      type: string
      default: ""
      description: >-
        Only jobs that have `succeeded`, or only those that have `failed`.
    newer-than:
      type: string
      default: ""
      description: Only jobs that finished less than this long ago.
    dry-run:
      type: boolean
      default: true
      description: Only show which jobs would be changed.
  required: [older-than]
  additionalProperties: false
convert-job:
  description: >-
    Returns a v1 job as a TrainJob, checked by a server dry run, and lists the
    fields that were not carried over. Without a name, reports which jobs
    convert. Creates nothing.
  params:
    name:
      type: string
      default: ""
      description: The job's name. Empty to report on all.
    namespace:
      type: string
      default: ""
      description: Only jobs in this namespace.
    kind:
      type: string
      default: ""
      description: Only jobs of this kind, such as `pytorchjob`.
  additionalProperties: false
get-certificates:
  description: >-
    Shows the names, expiry and fingerprints of the webhooks' certificates, and
    the CAs that the API server trusts.
  additionalProperties: false
rotate-certificates:
  description: >-
    Replaces the serving certificates, and returns when every pod serves the
    new one. Needs the leader.
  params:
    ca:
      type: boolean
      default: false
      description: Replace the charm's CA as well.
  additionalProperties: false
show-pebble-plan:
  description: >-
    Shows Pebble's live plan and service states; for a Pebble older than 1.26,
    the mounted layer.
  additionalProperties: false
restart:
  description: Replaces the controller pods without a gap in admission (with host-network there is a short one). Needs the leader.
  additionalProperties: false
pre-upgrade-check:
  description: >-
    Reports health, unfinished jobs and stored CRD versions, and fails if a
    refresh would be unsafe.
  additionalProperties: false
purge-crds:
  description: >-
    Removes the controllers and deletes their CRDs and all runs, just before
    remove-application. Hooks then install nothing until the reconcile action
    runs. Needs the leader.
  params:
    delete-jobs:
      type: boolean
      default: false
      description: Go on even though jobs exist, and delete them all.
  additionalProperties: false
list-queues:
  description: >-
    Shows each queue's quota, use and waiting demand by type of GPU, its longest
    wait, and the jobs that reach no queue.
  additionalProperties: false
