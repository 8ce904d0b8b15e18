# Two ranks. Rank 1 reaches rank 0 at the address that the operator puts in MASTER_ADDR.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: hello-pytorch
spec:
  pytorchReplicaSpecs:
    Master: &node
      replicas: 1
      restartPolicy: OnFailure
      template:
        metadata:
          labels: {sidecar.istio.io/inject: "false"}
        spec:
          containers:
            - name: pytorch
              image: docker.io/library/busybox:1.36
              command:
                - sh
                - -c
                - |
                  echo "hello from rank $RANK of $WORLD_SIZE"
                  if [ "$RANK" = 0 ]; then
                    nc -l -p "$MASTER_PORT" -e echo "rank 0 answers"
                  else
                    until nc "$MASTER_ADDR" "$MASTER_PORT" 2>/dev/null; do sleep 1; done
                  fi
    Worker: *node
