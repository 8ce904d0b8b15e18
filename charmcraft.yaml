# Name, endpoints, options and actions are in metadata.yaml, config.yaml and
# actions.yaml, which charmcraft adds by itself.
type: charm
base: ubuntu@24.04
platforms:
  amd64:
  arm64:
parts:
  payload:
    plugin: nil
    source: .
    build-snaps: [go/1.26/stable]
    override-build: |
      go run ./internal/cmd/pack -arch "$CRAFT_ARCH_BUILD_FOR" -payload "$CRAFT_PART_INSTALL"
