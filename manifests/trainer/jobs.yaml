# What the job actions know of each kind; see Traits in internal/jobs.
trainjob:
  nodesField: trainer
  podLabel: jobset.sigs.k8s.io/jobset-name
  children:
    - {group: jobset.x-k8s.io, version: v1alpha2, resource: jobsets, sameName: true, restarts: true}
    - {group: batch, version: v1, resource: jobs}
  suspend: suspend
  managedBy: managedBy
  conditions: {Complete: succeeded, Failed: failed}
  kueue: true
  surviveEviction: With the option job-restarts, an eviction restarts a job and is not counted.
  smokeTest: |
    apiVersion: {{json .APIVersion}}
    kind: {{json .Name}}
    metadata: {{json .Metadata}}
    spec:
      runtimeRef: {name: {{json (call .Runtime)}}}
      activeDeadlineSeconds: 600
      trainer:
        numNodes: 1
        image: {{json .Main.Image}}
        command: {{json .Main.Command}}
        resourcesPerNode: {{json .Main.Resources}}
      runtimePatches:
        - manager: charm.training-operator/smoke-test
          trainingRuntimeSpec:
            template:
              spec:
                replicatedJobs:
                  - name: node
                    template:
                      spec:
                        template:
                          metadata: {labels: {{json .Pod.Labels}}}
                          spec:
                            imagePullSecrets: {{json .Pod.Spec.ImagePullSecrets}}
                            containers: [{name: node, securityContext: {{json .Main.SecurityContext}}}]
