// Package manifests embeds the charm's Kubernetes objects, alert rules and
// dashboard.
//
// Outside cos/ the files are Go templates, in which every value goes through
// `json` so that it stays one value. Namespace and owner labels are added when
// they are rendered.
package manifests

import "embed"

// Files holds the manifests by their path in this directory.
//
//go:embed */*.yaml */*.json
var Files embed.FS
