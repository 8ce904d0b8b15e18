apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: hello-tensorflow
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: tensorflow
              image: docker.io/library/busybox:1.36
              command: [sh, -c, 'echo "hello from $HOSTNAME"']
