# It uses the newest field that Trainer's runtimes need, so a JobSet that is
# too old refuses it.
apiVersion: {{json .APIVersion}}
kind: JobSet
spec:
  suspend: true
  volumeClaimPolicies: []
  replicatedJobs:
    - name: probe
      template:
        spec:
          template:
            spec:
              containers:
                - {name: probe, image: {{json .Image}}}
