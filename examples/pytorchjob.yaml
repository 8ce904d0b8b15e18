apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: hello-pytorch
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: docker.io/library/busybox:1.36
              command: [sh, -c, 'echo "hello from rank $RANK of $WORLD_SIZE"']
