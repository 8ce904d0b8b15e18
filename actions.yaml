diagnose:
  description: >-
    Checks each link from the charm's rights to the admission of every kind of
    job, and fails with the cause and the remedy if one is broken.
  additionalProperties: false
diff:
  description: >-
    Shows what a reconcile would change first, by object and field. Writes
    nothing, and hides Secret data.
  additionalProperties: false
reconcile:
  description: >-
    Does now what any hook does, and lists what changed. Also installs again
    after purge-crds. Needs the leader.
  additionalProperties: false
list-jobs:
  description: Lists the newest jobs with their state and age, and counts all that match.
  params:
    namespace:
      type: string
      default: ""
      description: Only jobs in this namespace.
    kind:
      type: string
      default: ""
      description: Only jobs of this kind, such as `pytorchjob`.
    state:
      type: string
      default: ""
      description: >-
        Only jobs that are `created`, `running`, `restarting`, `suspended`,
        `succeeded` or `failed`.
    limit:
      type: integer
      default: 50
      minimum: 0
      maximum: 500
      description: How many jobs to list, at most 500. The totals count them all.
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
  description: Replaces the controller pods without a gap in admission. Needs the leader.
  additionalProperties: false
pre-upgrade-check:
  description: >-
    Reports health, unfinished jobs and stored CRD versions, and fails if a
    refresh would be unsafe.
  additionalProperties: false
purge-crds:
  description: >-
    Removes the controllers and deletes their CRDs, just before
    remove-application. Hooks then install nothing until the reconcile action
    runs. Needs the leader.
  params:
    delete-jobs:
      type: boolean
      default: false
      description: Go on even though jobs exist, and delete them all.
  additionalProperties: false
