# An all-reduce on Open MPI 5, with a rank on each of two workers. The launcher's log names their hosts.
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  name: allreduce-mpi
spec:
  slotsPerWorker: 1
  runPolicy:
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: OnFailure
      template:
        metadata:
          # With Istio's sidecar, the job would never end.
          labels: {sidecar.istio.io/inject: "false"}
        spec:
          securityContext: {runAsUser: 1000}
          containers:
            - name: mpi
              image: ghcr.io/kubeflow/trainer/deepspeed-runtime:v2.4.0
              command:
                - mpirun
                - python
                - -c
                - |
                  import socket
                  from mpi4py import MPI

                  world = MPI.COMM_WORLD
                  total = world.allreduce(world.rank + 1)
                  print(f"rank {world.rank} of {world.size} on {socket.gethostname()} has the sum {total}", flush=True)
    Worker:
      replicas: 2
      template:
        metadata:
          labels: {sidecar.istio.io/inject: "false"}
        spec:
          securityContext: {runAsUser: 1000}
          terminationGracePeriodSeconds: 1
          containers:
            - name: mpi
              image: ghcr.io/kubeflow/trainer/deepspeed-runtime:v2.4.0
              command: [sleep, infinity]
