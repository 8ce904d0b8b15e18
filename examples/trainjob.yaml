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
    command: [sh, -c, 'echo "hello from rank $PET_NODE_RANK of $PET_NNODES"']
