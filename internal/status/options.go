package status

import (
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/juju"
)

func aboutOptions(c condition.Condition) juju.Status {
	switch c.Reason {
	case condition.InvalidOption:
		return blocked("invalid %s: %s; want %s", c.Option, c.Message, c.WantedForm)
	case condition.OptionNeedsCRD:
		return blocked("%s %s needs the CRD %s; install it (a PodGroup CRD comes with its scheduler), or reset the option", c.Option, c.Value, c.Object.Name)
	case condition.OptionNeedsNamespace:
		return blocked("%s names namespace %s, which does not exist; create it, or correct the option", c.Option, c.Value)
	case condition.OptionNeedsKubernetes:
		return blocked("%s %s needs Kubernetes 1.%d or later; upgrade it, or take that out of the option", c.Option, c.Value, c.Minor)
	case condition.OptionNeedsAPI:
		return blocked("%s %s needs the API %s, with %s; turn that on in the API server, with its feature gate GenericWorkload, or take the gate out of the option",
			c.Option, c.Value, c.Object.Kind.APIVersion(), c.Object.Kind.Resource)
	case condition.OptionNamesNoDeployment:
		return note("no Deployment is named after %s %s; pods stay Pending unless it runs under another name", c.Option, c.Value)
	case condition.OptionRefused:
		return blocked("cannot use %s for the %s; correct or reset the option: %v", c.Option, c.Component.Title, c.Err)
	case condition.TwoCertificateSources:
		return blocked("both webhook-tls-secret and the certificates relation supply a certificate; reset the option or remove the relation")
	case condition.MissingPullSecret:
		return note("image-pull-secrets names %s, which does not exist in namespace %s", c.Object.Name, c.Object.Namespace)
	case condition.RatesAdjusted:
		return note("the %s has %d threads and %d requests a second, since it would lose its Lease as configured; raise kube-api-qps", c.Component.Title, c.Rates.Threads, c.Rates.QPS)
	case condition.NotAccepting:
		return note("not accepting new jobs: accept-jobs is false")
	case condition.RuntimeInUse:
		return note("runtime %s changes when no queued job runs on it, as Kueue would requeue %d now, such as %s", c.Runtime, c.Count, c.Object)
	}
	return aboutQueues(c)
}
