# Two workers. As mpirun would, the launcher starts a process on each host in the operator's hostfile.
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  name: hello-mpi
spec:
  runPolicy:
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: OnFailure
      template:
        metadata:
          labels: {sidecar.istio.io/inject: "false"}
        spec:
          containers:
            - name: mpi
              image: docker.io/library/busybox:1.36
              command:
                - sh
                - -c
                - |
                  hosts=$(cut -d ' ' -f 1 "$OMPI_MCA_orte_default_hostfile")
                  rank=0 size=$(echo "$hosts" | wc -l)
                  for host in $hosts; do
                    until "$OMPI_MCA_plm_rsh_agent" "$host" "echo hello from rank $rank of $size on \$HOSTNAME" 2>/dev/null; do sleep 1; done
                    rank=$((rank + 1))
                  done
    Worker:
      replicas: 2
      template:
        metadata:
          labels: {sidecar.istio.io/inject: "false"}
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - name: mpi
              image: docker.io/library/busybox:1.36
              command: [sleep, "3600"]
