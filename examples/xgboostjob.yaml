apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata:
  name: hello-xgboost
spec:
  xgbReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: xgboost
              image: docker.io/library/busybox:1.36
              command: [sh, -c, 'echo "hello from rank $RANK of $WORLD_SIZE"']
