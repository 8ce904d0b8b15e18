apiVersion: {{json .APIVersion}}
kind: TrainJob
metadata:
  name: charm-probe
  labels: {{json .Labels}}
spec:
  runtimeRef:
    name: {{json .Runtime}}
