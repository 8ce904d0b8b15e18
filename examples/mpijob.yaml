apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  name: hello-mpi
spec:
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: mpi
              image: docker.io/library/busybox:1.36
              command: [sh, -c, 'cat "$OMPI_MCA_orte_default_hostfile"']
    Worker:
      replicas: 1
      template:
        spec:
          containers:
            - name: mpi
              image: docker.io/library/busybox:1.36
              command: [sleep, "600"]
