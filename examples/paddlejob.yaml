# Two ranks. Rank 1 reaches rank 0 at the address that the operator puts in PADDLE_MASTER.
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata:
  name: hello-paddle
spec:
  paddleReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        metadata:
          labels: {sidecar.istio.io/inject: "false"}
        spec:
          containers:
            - name: paddle
              image: docker.io/library/busybox:1.36
              command:
                - sh
                - -c
                - |
                  rank=${HOSTNAME##*-}
                  echo "hello from rank $rank of $PADDLE_NNODES"
                  if [ "$rank" = 0 ]; then
                    nc -l -p "${PADDLE_MASTER#*:}" -e echo "rank 0 answers"
                  else
                    until nc "${PADDLE_MASTER%:*}" "${PADDLE_MASTER#*:}" 2>/dev/null; do sleep 1; done
                  fi
