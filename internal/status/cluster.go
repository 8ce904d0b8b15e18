package status

import (
	"strings"

	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/juju"
	"example.com/training-operator/internal/kube"
)

// uninstallWarning follows any word of removing someone else's installation.
const uninstallWarning = "uninstalling it may delete its CRDs and every job with them, so read docs/how-to/other-installers.md first"

func (w Writer) aboutCluster(c condition.Condition) juju.Status {
	in := c.Component
	switch c.Reason {
	case condition.KubernetesTooOld:
		return blocked("%s needs Kubernetes 1.%d or later, and this is 1.%d; upgrade it, or %s", in.Title, in.MinKubernetes, c.Minor, in.WithoutIt)
	case condition.ExternalOwner:
		if c.Owner.ThisCharm {
			return blocked("%s already runs the %s, and a cluster holds only one; %s, or remove either application, which keeps the jobs", c.Owner.Name, in.Title, in.WithoutIt)
		}
		return blocked("%s already runs the %s, and a cluster holds only one; to keep it, %s; %s", c.Owner.Name, in.Title, in.WithoutIt, uninstallWarning)
	case condition.UsingExternal:
		return note("using the %s of %s", in.Title, c.Owner.Name)
	case condition.ExternalTooOld:
		return blocked("the %s that %s runs is too old; upgrade it to %s, or %s; %s", in.Title, c.Owner.Name, in.Module.Version, in.WithoutIt, uninstallWarning)
	case condition.NameClash:
		if !c.Adoptable {
			return blocked("%s exists and is someone else's; rename that object, or deploy the charm under another application name", c.Object)
		}
		return blocked("%s exists and is someone else's; if nothing uses it, let the charm overwrite it: kubectl annotate %s %s %s=true",
			c.Object, strings.ToLower(c.Object.Kind.Name), c.Object.Name+inNamespace(c.Object.Namespace), kube.AdoptAnnotation)
	case condition.UsersObject:
		return note("%s is someone else's, and is left as it is", c.Object)
	case condition.OtherProjectsCRD:
		return blocked("CRD %s belongs to %s and is left alone; take %s out of job-kinds", c.Object.Name, c.Kind.SharedWith, c.Kind.Option)
	case condition.StoredVersion:
		return blocked("CRD %s has stored version %s, which this revision would drop (it has %s); refresh to a revision that has it, or migrate the jobs and clear it from status.storedVersions",
			c.Object.Name, c.StoredVersion, strings.Join(c.PackedVersions, ", "))
	case condition.Terminating:
		return waiting("%s is being deleted; it is made again once it is gone, so look for finalizers on it or its objects", c.Object)
	case condition.CRDNotServed:
		return waiting("the API server does not offer CRD %s yet; see its conditions", c.Object.Name)
	case condition.AwaitingNamespace:
		return note("namespace %s does not exist yet, and gets its LocalQueue when it does", some(c.Names))
	case condition.Purged:
		return blocked("the CRDs were purged; remove the application, or run the reconcile action to install again")
	case condition.Unguarded:
		return note("protect-crds needs Kubernetes 1.30, so anyone who may delete a CRD can delete its jobs")
	case condition.JujuLabelsGuarded:
		return note("Juju keeps its clean-up labels on the CRDs, so their guard will outlive the application")
	case condition.JujuLabelsUnguarded:
		return labelsUnguarded("set protect-crds=true")
	case condition.JujuLabelsNoPolicies:
		return labelsUnguarded("upgrade Kubernetes to 1.30")
	case condition.UnfinishedJobs:
		return note("%d unfinished %s have no controller; add %s to job-kinds to run them", c.Count, c.Kind.Resource, c.Kind.Option)
	case condition.QueuedJobs:
		return note("%d suspended job(s) still wait for %s, which is off; turn it on, or start them with resume-jobs", c.Count, in.Title)
	case condition.ExternalLacks:
		return note("the configuration of that %s lacks %s, so %s", in.Title, c.Missing.Setting, c.Missing.Consequence)
	case condition.ExternalUnread:
		return note("no ConfigMap of that %s has its configuration, so some kinds may pass by every quota; check its integrations.frameworks", in.Title)
	case condition.MostNodesLost:
		return note("most nodes (%d) are unreachable, so no pod on them is force-deleted; check the control plane's network", c.Count)
	case condition.Failed:
		return w.failure(c)
	case condition.Contested:
		return waiting("something keeps undoing the charm's work on %s", c.Object)
	case condition.LeadershipLost:
		return waiting("leadership moved to another unit")
	}
	return blocked("%v", c)
}

func inNamespace(namespace string) string {
	if namespace == "" {
		return ""
	}
	return " -n " + namespace
}

func labelsUnguarded(remedy string) juju.Status {
	return blocked("Juju keeps its clean-up labels on the CRDs, so remove-application could delete every job; %s, or remove the label app.juju.is/created-by with kubectl", remedy)
}
