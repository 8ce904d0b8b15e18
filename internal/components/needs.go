package components

import (
	"maps"
	"slices"

	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
)

// A Need is one thing that the value of an option needs of the cluster.
type Need struct {
	Option, Value string

	// Object is a CRD or a namespace that must exist.
	Object        kube.Ref
	MinKubernetes int
	// Served is a kind that the API server must have.
	Served kube.Kind
	// Deployment is part of the name of one that should run somewhere. That is
	// a guess, so its absence is only a note.
	Deployment string
}

func (c *Component) isV1() bool { return slices.ContainsFunc(c.Kinds, JobKind.IsV1) }

// OnlyNamespace is empty unless the component serves just one.
func (c *Component) OnlyNamespace(cfg config.Config) string {
	if c.isV1() {
		return cfg.WatchNamespace
	}
	return ""
}

// Needs returns what the options need for this component.
func (c *Component) Needs(cfg config.Config) (needs []Need) {
	if only := c.OnlyNamespace(cfg); only != "" {
		needs = append(needs, Need{Option: "watch-namespace", Value: only, Object: kube.Namespace.Ref("", only)})
	}
	if scheduler := cfg.GangScheduler; scheduler != "" && c.isV1() {
		crd := "podgroups.scheduling.x-k8s.io"
		if scheduler == "volcano" {
			crd = "podgroups.scheduling.volcano.sh"
		}
		if needs = append(needs, Need{Option: "gang-scheduler", Value: scheduler, Object: kube.CRD.Ref("", crd)}); scheduler != "default-scheduler" {
			needs = append(needs, Need{Option: "gang-scheduler", Value: scheduler, Deployment: scheduler})
		}
	}
	for _, gate := range slices.Sorted(maps.Keys(c.GateMinKubernetes)) {
		if cfg.FeatureGates[gate] {
			needs = append(needs, Need{Option: "feature-gates", Value: gate, MinKubernetes: c.GateMinKubernetes[gate], Served: c.GateKinds[gate]})
		}
	}
	return needs
}
