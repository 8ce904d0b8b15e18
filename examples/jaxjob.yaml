apiVersion: kubeflow.org/v1
kind: JAXJob
metadata:
  name: hello-jax
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: jax
              image: docker.io/library/busybox:1.36
              command: [sh, -c, 'echo "hello from process $PROCESS_ID of $NUM_PROCESSES"']
