# What the job actions know of each kind; see Traits in internal/jobs.
pytorchjob:
  <<: &v1
    podLabel: training.kubeflow.org/job-name
    smokeTest: |
      apiVersion: {{json .APIVersion}}
      kind: {{json .Name}}
      metadata: {{json .Metadata}}
      spec:
        # If the action is killed, the operator cleans up.
        runPolicy: {activeDeadlineSeconds: 600, ttlSecondsAfterFinished: 600}
        {{json .ReplicaField}}:
          {{- range .Roles}}
          {{json .}}: {replicas: 1, restartPolicy: Never, template: {{json $.Pod}}}
          {{- end}}
  podSelector: training.kubeflow.org/operator-name=pytorchjob-controller
  surviveEviction: &on-failure "With restartPolicy: OnFailure in each role, it would have gone on."
  replacesPods: true
  conversion:
    runtime: torch-distributed
    roles: [Master, Worker]
    portName: pytorchjob-port
    port: 23456
    rankEnv: RANK
    env:
      MASTER_ADDR: "{{.Host 0}}"
      MASTER_PORT: "{{.Port}}"
      WORLD_SIZE: "{{.Processes}}"
      PYTHONUNBUFFERED: "1"
      PET_RDZV_BACKEND: "{{if .Elastic}}c10d{{end}}"
      PET_RDZV_ENDPOINT: "{{if .Elastic}}{{.Host 0}}:{{.Port}}{{end}}"
    torchrun: true
    reservedEnv: [PET_NNODES, PET_NPROC_PER_NODE, PET_NODE_RANK, PET_MASTER_ADDR, PET_MASTER_PORT]
tfjob:
  <<: *v1
  podSelector: training.kubeflow.org/operator-name=tfjob-controller
  conversion:
    runtime: torch-distributed
    roles: [Worker]
    portName: tfjob-port
    port: 2222
    rankEnv: RANK
    env:
      TF_CONFIG: >-
        {{if gt .Nodes 1}}{"cluster":{"worker":{{json (.Hosts 0 (printf ".%s.svc:%d" .Namespace .Port))}}},"task":{"type":"worker","index":$(RANK)},"environment":"cloud"}{{end}}
    note: Trainer has no TensorFlow runtime, so torch-distributed only starts and names the nodes. A worker 0 that ends early no longer ends the job.
mpijob:
  <<: *v1
  podSelector: training.kubeflow.org/operator-name=mpijob-controller
  conversion:
    impossible: Trainer starts MPI ranks over SSH, not with kubectl exec; rebuild the image with sshd, as for the runtime mpi-distributed
xgboostjob:
  <<: *v1
  podSelector: training.kubeflow.org/operator-name=xgboostjob-controller
  surviveEviction: "With restartPolicy: ExitCode in each role, it would have gone on."
  conversion:
    runtime: xgboost-distributed
    roles: [Master, Worker]
    portName: xgboostjob-port
    port: 9999
    rankEnv: RANK
    env:
      MASTER_ADDR: "{{.Host 0}}"
      MASTER_PORT: "{{.Port}}"
      WORLD_SIZE: "{{.Nodes}}"
      WORKER_ADDRS: '{{join (.Hosts 1 "") ","}}'
      WORKER_PORT: "{{if gt .Nodes 1}}{{.Port}}{{end}}"
      PYTHONUNBUFFERED: "1"
    reservedEnv: [DMLC_TRACKER_URI, DMLC_TRACKER_PORT, DMLC_TASK_ID, DMLC_NUM_WORKER]
paddlejob:
  <<: *v1
  podSelector: training.kubeflow.org/operator-name=paddlejob-controller
  surviveEviction: *on-failure
  replacesPods: true
  conversion:
    runtime: torch-distributed
    roles: [Worker]
    portName: master
    port: 36543
    rankEnv: RANK
    env:
      PADDLE_JOB_ID: "{{.Name}}"
      PADDLE_MASTER: "{{.Host 0}}:{{.Port}}"
      PADDLE_NNODES: "{{.Nodes}}"
      PYTHONUNBUFFERED: "1"
    note: Trainer has no Paddle runtime, so torch-distributed only starts and names the nodes. On node 0, PADDLE_MASTER now holds a host name, not the pod's address.
jaxjob:
  <<: *v1
  podSelector: training.kubeflow.org/operator-name=jaxjob-controller
  surviveEviction: *on-failure
  replacesPods: true
  conversion:
    runtime: jax-distributed
    roles: [Worker]
    portName: jaxjob-port
    port: 6666
    rankEnv: PROCESS_ID
    env:
      COORDINATOR_ADDRESS: "{{.Host 0}}"
      COORDINATOR_PORT: "{{.Port}}"
      NUM_PROCESSES: "{{.Nodes}}"
      PYTHONUNBUFFERED: "1"
