args: [{{json (print "--config=" .Base "-config")}}]
rules:
  {{- /* Disabled kinds too, or it could not clean up after them. Its webhook checks that the user may create what is wrapped. */}}
  - {apiGroups: [kubeflow.org], resources: [jaxjobs, mpijobs, paddlejobs, tfjobs, xgboostjobs], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  {{- /* Turning cert-controller off would turn that webhook off. */}}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [list, watch]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [{{json .WebhookConfigs.Mutating}}], verbs: [get, update]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [{{json .WebhookConfigs.Validating}}], verbs: [get, update]}
namespaceRules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{json (print .Base "-config")}}], verbs: [get]}
