apiVersion: {{json .APIVersion}}
kind: AppWrapper
spec:
  suspend: true
  components:
    - template:
        apiVersion: v1
        kind: Pod
        metadata: {name: charm-probe}
        spec:
          containers:
            - {name: probe, image: {{json .Image}}}
