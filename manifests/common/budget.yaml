apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{json .Base}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      control-plane: {{json .Selector}}
