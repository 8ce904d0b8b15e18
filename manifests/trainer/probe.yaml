apiVersion: {{json .APIVersion}}
kind: TrainJob
metadata:
  name: charm-probe
spec:
  runtimeRef:
    name: {{json .Runtime}}
