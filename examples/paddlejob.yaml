apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata:
  name: hello-paddle
spec:
  paddleReplicaSpecs:
    Worker:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: paddle
              image: docker.io/library/busybox:1.36
              command: [sh, -c, 'echo "hello from one of $PADDLE_NNODES nodes"']
