# Two ranks. Rank 1 reaches rank 0 at the address that Trainer puts in PET_MASTER_ADDR.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: hello-trainjob
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    numNodes: 2
    image: docker.io/library/busybox:1.36
    command:
      - sh
      - -c
      - |
        echo "hello from rank $PET_NODE_RANK of $PET_NNODES"
        if [ "$PET_NODE_RANK" = 0 ]; then
          nc -l -p "$PET_MASTER_PORT" -e echo "rank 0 answers"
        else
          until nc "$PET_MASTER_ADDR" "$PET_MASTER_PORT" 2>/dev/null; do sleep 1; done
        fi
