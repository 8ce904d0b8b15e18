# Two ranks. Rank 1 reaches rank 0 at the address that the operator puts in COORDINATOR_ADDRESS.
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata:
  name: hello-jax
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        metadata:
          labels: {sidecar.istio.io/inject: "false"}
        spec:
          containers:
            - name: jax
              image: docker.io/library/busybox:1.36
              command:
                - sh
                - -c
                - |
                  echo "hello from rank $PROCESS_ID of $NUM_PROCESSES"
                  if [ "$PROCESS_ID" = 0 ]; then
                    nc -l -p "$COORDINATOR_PORT" -e echo "rank 0 answers"
                  else
                    until nc "$COORDINATOR_ADDRESS" "$COORDINATOR_PORT" 2>/dev/null; do sleep 1; done
                  fi
