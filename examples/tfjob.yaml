# Two ranks. Rank 1 reaches rank 0 at the address that the operator puts in TF_CONFIG.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: hello-tensorflow
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        metadata:
          labels: {sidecar.istio.io/inject: "false"}
        spec:
          containers:
            - name: tensorflow
              image: docker.io/library/busybox:1.36
              command:
                - sh
                - -c
                - |
                  rank=${HOSTNAME##*-}
                  workers=$(echo "$TF_CONFIG" | grep -o '[^"]*\.svc[^"]*')
                  size=$(echo "$workers" | wc -l) first=$(echo "$workers" | head -n 1)
                  echo "hello from rank $rank of $size"
                  if [ "$rank" = 0 ]; then
                    nc -l -p "${first#*:}" -e echo "rank 0 answers"
                  else
                    until nc "${first%:*}" "${first#*:}" 2>/dev/null; do sleep 1; done
                  fi
