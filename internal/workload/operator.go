package workload

import (
	"strconv"
	"strings"

	"training-operator/internal/config"
	"training-operator/internal/kube"
	"training-operator/internal/upstream"
)

var (
	pytorch = v1Kind("PyTorchJob", "pytorchReplicaSpecs", "pytorch", "Master")
	tf      = v1Kind("TFJob", "tfReplicaSpecs", "tensorflow", "Worker")
	xgboost = v1Kind("XGBoostJob", "xgbReplicaSpecs", "xgboost", "Master")
	paddle  = v1Kind("PaddleJob", "paddleReplicaSpecs", "paddle", "Worker")
	jax     = v1Kind("JAXJob", "jaxReplicaSpecs", "jax", "Worker")
	mpi     = JobKind{
		Kind: customKind("kubeflow.org", "v1", "MPIJob"), Option: "mpijob", SharedWith: "mpi-operator",
		ReplicaField: "mpiReplicaSpecs", Container: "mpi", Roles: []string{"Launcher", "Worker"},
	}
	v1Kinds = []JobKind{pytorch, tf, mpi, xgboost, paddle, jax}
)

// Operator is the Kubeflow training operator, v1. Its names are the Python charm's.
var Operator = &Component{
	ID:     "operator",
	Title:  "training operator",
	Module: upstream.Operator,
	Kinds:  v1Kinds,
	WebhookSets: []WebhookSet{{
		Kind: kube.ValidatingWebhooks,
		Name: "validator.training-operator.kubeflow.org",
		// MPIJob has no webhook.
		Webhooks: []Webhook{v1Webhook(jax), v1Webhook(paddle), v1Webhook(pytorch), v1Webhook(tf), v1Webhook(xgboost)},
	}},
	Metrics:           Metrics{Port: 8080},
	ImageOption:       "training-operator-image",
	HasCertController: true,

	role:   "training-operator",
	caName: "training-operator-ca",
	image:  func(cfg config.Config) string { return cfg.OperatorImage },
	args:   operatorArgs,
}

func v1Kind(name, replicaField, container, role string) JobKind {
	return JobKind{
		Kind: customKind("kubeflow.org", "v1", name), Option: strings.ToLower(name),
		ReplicaField: replicaField, Container: container, Roles: []string{role},
	}
}

func v1Webhook(k JobKind) Webhook {
	return webhook("validate", "validator."+k.Option+".training-operator.kubeflow.org", k.Option, k.Kind, onWrite, nil)
}

// operatorArgs leaves out every flag that is at its default, because older
// images do not know them all.
func operatorArgs(in Instance, cfg config.Config) []string {
	// A rollout briefly runs two pods, so there is always an election.
	args := []string{"--leader-elect"}
	flag := func(name, value, standard string) {
		if value != standard {
			args = append(args, "--"+name+"="+value)
		}
	}
	flag("webhook-service-name", in.Service, "training-operator")
	flag("webhook-secret-name", in.Secret, "training-operator-webhook-cert")
	if kinds := in.EnabledKinds(cfg); len(kinds) < len(v1Kinds) {
		for _, kind := range kinds {
			flag("enable-scheme", kind.Option, "")
		}
	}
	flag("gang-scheduler-name", cfg.GangScheduler, "")
	flag("namespace", cfg.WatchNamespace, "")
	flag("pytorch-init-container-image", cfg.PyTorchInitImage, "")
	flag("mpi-kubectl-delivery-image", cfg.MPIKubectlImage, "")
	flag("controller-threads", strconv.Itoa(cfg.Threads), "0")
	flag("kube-api-qps", strconv.Itoa(cfg.QPS), "0")
	flag("kube-api-burst", strconv.Itoa(cfg.Burst), "0")
	return args
}

// PodGroupCRD names the CRD without which the operator exits, or is empty.
func PodGroupCRD(cfg config.Config) string {
	switch {
	case cfg.GangScheduler == "" || !Operator.Enabled(cfg):
		return ""
	case cfg.GangScheduler == "volcano":
		return "podgroups.scheduling.volcano.sh"
	}
	return "podgroups.scheduling.x-k8s.io"
}
