package workload

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/config"
	"training-operator/internal/kube"
	"training-operator/internal/upstream"
)

const v2Option = "trainjob"

// The kinds of Trainer v2 and JobSet that the charm looks at.
var (
	TrainJob = trainerKind("TrainJob")
	jobSet   = customKind("jobset.x-k8s.io", "v1alpha2", "JobSet")
)

// Trainer is Kubeflow Trainer v2.
var Trainer = &Component{
	ID:     "trainer",
	Title:  "Trainer",
	Module: upstream.Trainer,
	Kinds:  []JobKind{{Kind: TrainJob, Option: v2Option}},
	WebhookSets: []WebhookSet{
		{Kind: kube.ValidatingWebhooks, Name: "validator.trainer.kubeflow.org", Webhooks: []Webhook{
			webhook("validate", "validator.clustertrainingruntime.trainer.kubeflow.org", v2Option, kube.ClusterRuntime, onWrite, unlessOptedOut),
			webhook("validate", "validator.optimizationjob.trainer.kubeflow.org", v2Option, trainerKind("OptimizationJob"), onCreate, nil),
			webhook("validate", "validator.trainingruntime.trainer.kubeflow.org", v2Option, trainerKind("TrainingRuntime"), onWrite, unlessOptedOut),
			webhook("validate", "validator.trainjob.trainer.kubeflow.org", v2Option, TrainJob, onWrite, nil),
		}},
		{Kind: kube.MutatingWebhooks, Name: "defaulter.trainer.kubeflow.org", Webhooks: []Webhook{
			webhook("mutate", "defaulter.trainjob.trainer.kubeflow.org", v2Option, TrainJob, onWrite, nil),
		}},
	},
	Metrics:     Metrics{Port: 8443, TLS: true},
	ImageOption: "trainer-image",
	// Its validation rules, and JobSet's, use "namespace" as a field name in CEL.
	MinKubernetes: 32,

	suffix:     "-trainer",
	role:       "kubeflow-trainer-controller-manager",
	caName:     "kubeflow-trainer-ca",
	configured: true,
	image:      func(cfg config.Config) string { return cfg.TrainerImage },
	args:       configFileArgs,
}

// JobSet runs the pods of a TrainJob.
var JobSet = &Component{
	ID:     "jobset",
	Title:  "JobSet",
	Module: upstream.JobSet,
	Kinds:  []JobKind{{Kind: jobSet, Option: v2Option}},
	WebhookSets: []WebhookSet{
		{Kind: kube.ValidatingWebhooks, Name: "jobset-validating-webhook-configuration", Webhooks: []Webhook{
			webhook("validate", "vjobset.kb.io", v2Option, jobSet, onWrite, nil),
			webhook("validate", "vpod.kb.io", v2Option, kube.Pod, onCreate, inJobSet),
		}},
		{Kind: kube.MutatingWebhooks, Name: "jobset-mutating-webhook-configuration", Webhooks: []Webhook{
			webhook("mutate", "mjobset.kb.io", v2Option, jobSet, onCreate, nil),
			webhook("mutate", "mpod.kb.io", v2Option, kube.Pod, onCreate, inJobSet),
		}},
	},
	Metrics:     Metrics{Port: 8443, TLS: true, Token: true},
	ImageOption: "jobset-image",
	Borrowable:  true,

	suffix:     "-jobset",
	role:       "jobset-manager-role",
	caName:     "jobset-ca",
	configured: true,
	image:      func(cfg config.Config) string { return cfg.JobSetImage },
	args:       configFileArgs,
}

var (
	unlessOptedOut = &metav1.LabelSelectorRequirement{
		Key: "trainer.kubeflow.org/webhook-validation", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"disabled"},
	}
	// Without this, a JobSet outage would stop every pod in the cluster.
	inJobSet = &metav1.LabelSelectorRequirement{Key: "jobset.sigs.k8s.io/jobset-name", Operator: metav1.LabelSelectorOpExists}
)

func trainerKind(name string) kube.Kind {
	return customKind(kube.ClusterRuntime.Group, kube.ClusterRuntime.Version, name)
}

func configFileArgs(Instance, config.Config) []string {
	return []string{"--config=" + filesDir + "/config.yaml"}
}
