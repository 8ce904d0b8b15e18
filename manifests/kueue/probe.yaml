# Its queue does not exist, which Kueue says in a condition.
apiVersion: {{json .APIVersion}}
kind: Workload
spec:
  queueName: charm-probe
  podSets:
    - name: probe
      count: 1
      template:
        spec:
          containers:
            - {name: probe, image: {{json .Image}}}
