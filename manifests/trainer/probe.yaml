apiVersion: {{json .APIVersion}}
kind: TrainJob
spec:
  suspend: true
  runtimeRef:
    name: {{json .Runtime}}
