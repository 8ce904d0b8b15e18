name: training-operator
version: "1.9.3"
summary: Kubeflow training operator
description: Runs PyTorch, TensorFlow, MPI, XGBoost, Paddle and JAX jobs on Kubernetes.
license: Apache-2.0
base: ubuntu@24.04
run-user: _daemon_
platforms:
  amd64:
  arm64:
services:
  # The charm's service has the same name, so the two can never run side by side.
  training-operator:
    override: replace
    command: /manager
    startup: enabled
parts:
  manager:
    plugin: nil
    build-snaps: [go/1.26/stable]
    override-build: |
      CGO_ENABLED=0 GOBIN="$CRAFT_PART_BUILD/bin" go install -trimpath \
        "github.com/kubeflow/training-operator/cmd/training-operator.v1@v$CRAFT_PROJECT_VERSION"
      install -m 0755 "$CRAFT_PART_BUILD/bin/training-operator.v1" "$CRAFT_PART_INSTALL/manager"
