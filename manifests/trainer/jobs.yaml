# What the job actions know of each kind; see Traits in internal/jobs.
trainjob:
  podLabel: jobset.sigs.k8s.io/jobset-name
  jobSet: true
  surviveEviction: Unless the option job-restarts is 0, an eviction restarts a job and is not counted.
  smokeTest: |
    apiVersion: {{json .APIVersion}}
    kind: {{json .Name}}
    metadata: {{json .Metadata}}
    spec:
      runtimeRef: {name: {{json .Runtime}}}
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
