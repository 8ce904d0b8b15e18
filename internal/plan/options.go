package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/snapshot"
)

// This file checks the options against the cluster.

// reject turns down untried options. Accepted ones stay in effect, and the finding is only reported.
func (p *planner) reject(c condition.Condition) {
	if p.untried {
		p.rejections = append(p.rejections, c)
	} else {
		p.report(c)
	}
}

// reportUnrendered rejects the options if one of their patches is why a component's objects cannot be made.
func (p *planner) reportUnrendered(c *Component, err error) {
	if bad, ok := errors.AsType[config.PatchError](err); ok {
		p.reject(condition.Condition{Reason: condition.OptionRefused, Component: c.Instance, Option: bad.Option, Err: bad})
	} else {
		p.report(failureOf(c, err))
	}
}

// dependOn asks for an object of someone else's that the options need, and has the watcher follow it.
func (p *planner) dependOn(ref kube.Ref) (exists, known bool) {
	meta, known := p.askMetadata(ref)
	if known {
		p.Needed[ref] = meta
	}
	return meta != nil && meta.DeletionTimestamp == nil, known
}

func (p *planner) checkOptions() {
	cfg := p.Renderer.Config
	if cfg.TLSSecret != "" && p.Relations.HasIssuer {
		p.reject(condition.Condition{Reason: condition.TwoCertificateSources})
	}
	for _, name := range cfg.ImagePullSecrets {
		ref := p.desired.App.Ref(kube.Secret, name)
		if exists, known := p.dependOn(ref); known && !exists {
			p.report(condition.Condition{Reason: condition.MissingPullSecret, Object: ref})
		}
	}
	if !cfg.AcceptJobs {
		p.report(condition.Condition{Reason: condition.NotAccepting})
	}
}

// checkNeeds reports whether a component may be planned with these options.
func (p *planner) checkNeeds(c *Component) bool {
	cfg, ok := p.Renderer.Config, true
	for _, need := range c.Needs(cfg) {
		unmet := condition.Condition{Component: c.Instance, Option: need.Option, Value: need.Value, Object: need.Object, Minor: need.MinKubernetes}
		met, known := true, true
		query := snapshot.Query{Topic: snapshot.Metadata, Ref: need.Object}
		switch {
		case need.Object.Kind == kube.CRD:
			unmet.Reason = condition.OptionNeedsCRD
			met, known = p.dependOn(unmet.Object)
		case need.Object.Kind == kube.Namespace:
			unmet.Reason = condition.OptionNeedsNamespace
			met, known = p.dependOn(unmet.Object)
		case p.snap.Cluster.Minor < need.MinKubernetes:
			unmet.Reason, met = condition.OptionNeedsKubernetes, false
		case need.Served != kube.Kind{}:
			unmet.Reason = condition.OptionNeedsAPI
			unmet.Object = need.Served.Ref("", "")
			query.Topic, query.Ref = snapshot.Serving, unmet.Object
			var answer snapshot.Answer
			answer, known = p.askAbout(query.Topic, query.Ref)
			met = answer.Served
		case need.Deployment != "" && ok:
			all, read := p.askAbout(snapshot.AllOf, kube.Deployment.Ref("", ""))
			if unmet.Reason = condition.OptionNamesNoDeployment; read && !slices.ContainsFunc(all.Refs, func(ref kube.Ref) bool { return strings.Contains(ref.Name, need.Deployment) }) {
				p.report(unmet)
			}
		}
		if known && !met {
			p.reject(unmet)
		}
		if !known && p.untried {
			p.reject(condition.Failure(p.snap.Answers[query].Err))
		}
		ok = ok && (met || !p.untried)
	}
	if rates := c.RatesIn(cfg, true); rates.Threads != 0 && (rates.Threads < cfg.Threads || cfg.QPS != 0 && rates.QPS > cfg.QPS) {
		p.report(condition.Condition{Reason: condition.RatesAdjusted, Component: c.Instance, Rates: rates})
	}
	return ok
}

// tryDeployment has the API server judge a Deployment that untried options have
// changed in ways that the charm cannot check, and one of its pods.
func (p *planner) tryDeployment(c *Component, steps []Step) bool {
	cfg := p.Renderer.Config
	i := slices.IndexFunc(steps, func(s Step) bool { return s.Stage == Deployments })
	if i < 0 || !p.untried || !cfg.HostNetwork && !c.Patched(cfg) {
		return true
	}
	refused := condition.Condition{Reason: condition.OptionRefused, Component: c.Instance, Option: "deployment-patch"}
	manifest, err := podOf(steps[i].Object)
	if err != nil {
		p.reject(failureOf(c, err))
		return false
	}
	deployment, _ := p.ask(snapshot.Lookup{Query: snapshot.Query{Topic: snapshot.DryRunApply, Ref: steps[i].Ref}, Object: steps[i].Object})
	pod, _ := p.ask(snapshot.Lookup{Query: snapshot.Query{Topic: snapshot.DryRunCreate, Ref: c.Ref(kube.Pod, c.Base)}, Manifest: manifest})
	switch {
	case deployment.Err != nil || pod.Err != nil:
		p.reject(failureOf(c, cmp.Or(deployment.Err, pod.Err)))
		return false
	case deployment.Refusal != nil:
		refused.Err = deployment.Refusal
	// A full quota says nothing against the options: they may be its remedy.
	case kube.IsPolicyRefusal(pod.Refusal) && !strings.Contains(pod.Refusal.Error(), "quota"):
		refused.Err = pod.Refusal
	default:
		return true
	}
	if cfg.HostNetwork && (!c.Patched(cfg) || strings.Contains(strings.ToLower(refused.Err.Error()), "hostnetwork")) {
		refused.Option = "host-network"
	}
	p.reject(refused)
	return false
}

// podOf returns a pod as a Deployment would make it.
func podOf(deployment kube.Object) ([]byte, error) {
	var d appsv1.Deployment
	data, err := json.Marshal(deployment)
	if err == nil {
		err = json.Unmarshal(data, &d)
	}
	if err != nil {
		return nil, err
	}
	pod := corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
	pod.APIVersion, pod.Kind, pod.GenerateName = kube.Pod.APIVersion(), kube.Pod.Name, components.Container+"-"
	// The account may not exist yet, which would be found before any policy is asked.
	pod.Spec.ServiceAccountName = ""
	return json.Marshal(pod)
}
