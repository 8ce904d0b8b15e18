package harness

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/pack"
	"example.com/training-operator/internal/upstream"
)

var (
	slimOnce  sync.Once
	slimCharm string

	preloadOnce    sync.Once
	preloadedCharm string
)

// Slim is for a test that has nothing to do with schemas. It moves to a charm
// whose CRDs take any content where they would describe a pod's
// containers, volumes and affinity. The program and its requests stay the same,
// while whole schemas cost the API server ten seconds of CPU in each test.
func (w *World) Slim() *World {
	slimOnce.Do(func() { slimCharm = w.SlimOf(w.Charm) })
	w.Charm = slimCharm
	return w
}

// SlimOf packs any charm likewise, and returns its path.
func (w *World) SlimOf(charm string) string {
	other := *w
	other.Charm = charm
	return other.Revision(func(packed *upstream.CRD, manifest string) string {
		// Kueue compares its copies of a pod, defaults and all.
		if strings.HasSuffix(packed.Name, ".kueue.x-k8s.io") {
			return manifest
		}
		var crd fields
		decoder := json.NewDecoder(strings.NewReader(manifest))
		decoder.UseNumber()
		require.NoError(w.T, decoder.Decode(&crd))
		dropPodSchemas(crd)
		return string(Must(json.Marshal(crd)))
	})
}

// NewSlim is New, with Slim.
func NewSlim(tb testing.TB) *World { return New(tb).Slim() }

// DeployedSlim is Deployed, with Slim.
func DeployedSlim(tb testing.TB, options ...string) *World {
	tb.Helper()
	return NewSlim(tb).deployed(options)
}

// NewPreloaded is NewSlim for a test that installs many times. The real manager is in the unit's image, and the charm's
// ConfigMaps hold only a script that starts it. The whole program costs the sandbox seconds of CPU at each install, and gigabytes.
func NewPreloaded(tb testing.TB) *World {
	w := NewSlim(tb)
	preloadOnce.Do(func() {
		files := w.CharmFiles()
		path, err := w.AddToUnitImage("training-manager", managerIn(files))
		require.NoError(tb, err)
		changed := pack.Files{upstream.IndexFile: files[upstream.IndexFile]}
		require.NoError(tb, changed.AddManager([]byte("#!/bin/sh\nexec "+path+" \"$@\"\n")))

		// Two parts, so that a hook can be cut off between them.
		var index upstream.Index
		require.NoError(tb, json.Unmarshal(changed[upstream.IndexFile], &index))
		index.Manager.Parts = 2
		changed[upstream.IndexFile] = Must(json.Marshal(index))
		whole := changed[upstream.PartFile(0)]
		changed[upstream.PartFile(0)] = whole[:len(whole)/2]
		changed[upstream.PartFile(1)] = whole[len(whole)/2:]
		preloadedCharm = w.repack(changed)
	})
	w.Charm = preloadedCharm
	return w
}

// dropPodSchemas empties the large parts of each pod's schema, and of a TrainJob's patch of a pod.
func dropPodSchemas(node any) {
	anything := fields{"type": "object", "x-kubernetes-preserve-unknown-fields": true}
	list := fields{"type": "array", "items": anything}
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			dropPodSchemas(item)
		}
	case fields:
		properties, _ := node["properties"].(fields)
		// A rule of Trainer's reads one of the small fields.
		if properties["ephemeralContainers"] != nil {
			properties["securityContext"] = anything
			for _, name := range []string{"containers", "initContainers", "ephemeralContainers", "topologySpreadConstraints"} {
				properties[name] = list
			}
		}
		if properties["affinity"] != nil {
			properties["affinity"] = anything
		}
		if properties["volumes"] != nil {
			properties["volumes"] = list
		}
		for _, child := range node {
			dropPodSchemas(child)
		}
	}
}
