apiVersion: {{json .APIVersion}}
kind: LeaderWorkerSet
spec:
  replicas: 0
  leaderWorkerTemplate:
    workerTemplate:
      spec:
        containers:
          - {name: probe, image: {{json .Image}}}
