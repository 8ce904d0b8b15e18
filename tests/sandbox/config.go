package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// NodeName is the node's name and the sandbox's host name.
	NodeName = "sandbox"
	// NodeIP is where pods reach a server that a test opens.
	NodeIP = "10.88.0.1"

	podRange     = "10.88.0.0/16"
	serviceRange = "10.96.0.0/16"
	apiServiceIP = "10.96.0.1"
	apiServerURL = "https://" + NodeIP + ":6443"
	etcdURL      = "http://127.0.0.1:2379"
	bridgeName   = "cni0"
	stateDir     = "/run/sandbox"

	containerdSocket = stateDir + "/containerd.sock"
	auditLog         = stateDir + "/audit.log"
)

// privateDirs get a tmpfs each: the node's programs have paths in them compiled in.
var privateDirs = []string{"/run", "/var/log", "/var/lib"}

// stateRoot is a temporary directory where there is no node, and so no private /run.
var stateRoot = stateDir

func state(elem ...string) string { return filepath.Join(stateRoot, filepath.Join(elem...)) }

const containerdConfig = `version = 2
root = "/var/lib/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.zfs", "io.containerd.snapshotter.v1.devmapper"]
[grpc]
address = "` + containerdSocket + `"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + imagePause + `"
restrict_oom_score_adj = true
disable_cgroup = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "` + stateDir + `/cni/bin"
conf_dir = "` + stateDir + `/cni/conf"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
BinaryName = "` + stateDir + `/runc"
`

// runcWrapper makes runc do without cgroups, which are read-only in the sandbox.
const runcWrapper = `#!` + stateDir + `/bin/busybox sh
exec ` + stateDir + `/bin/runc --rootless=true "$@"
`

const cniConfig = `{"cniVersion": "0.4.0", "name": "sandbox", "plugins": [{
  "type": "bridge", "bridge": "` + bridgeName + `", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "` + podRange + `", "gateway": "` + NodeIP + `", "routes": [{"dst": "0.0.0.0/0"}]}
}]}`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://` + containerdSocket + `
authentication: {x509: {clientCAFile: ` + stateDir + `/ca.crt}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
tlsCertFile: ` + stateDir + `/server.crt
tlsPrivateKeyFile: ` + stateDir + `/server.key
volumePluginDir: ` + stateDir + `/volume-plugins
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
failCgroupV1: false
localStorageCapacityIsolation: false
resolvConf: ""
clusterDNS: [` + NodeIP + `]
clusterDomain: cluster.local
featureGates: {KubeletInUserNamespace: true}
# Images cannot be pulled again, and pressure is the machine's, not the node's.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
serializeImagePulls: false
registryPullQPS: 0
kubeAPIQPS: 500
kubeAPIBurst: 1000
`

// corefile has no cache, so a name works as soon as its pod is ready, and no
// upstream, so any other name is refused at once.
const corefile = `cluster.local:53 in-addr.arpa:53 {
  bind ` + NodeIP + `
  errors
  kubernetes cluster.local in-addr.arpa {
    kubeconfig ` + stateDir + `/kubeconfig sandbox
  }
}
`

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: Metadata, userGroups: ["system:serviceaccounts"]}
- {level: Metadata, users: [` + adminUser + `], nonResourceURLs: [/version]}
- {level: None}
`

// writeConfig lays out the state directory.
func writeConfig(in Installation) error {
	for _, dir := range []string{"bin", "cni/bin", "cni/conf", "logs", "work"} {
		if err := os.MkdirAll(state(dir), 0o755); err != nil {
			return err
		}
	}
	links := map[string][]string{
		"bin":     {"busybox", "containerd-shim-runc-v2", "kubectl", "runc"},
		"cni/bin": cniPlugins,
	}
	for dir, names := range links {
		for _, name := range names {
			if err := os.Symlink(in.Programs[name], state(dir, name)); err != nil {
				return err
			}
		}
	}
	for name, content := range map[string]string{
		"containerd.toml":           containerdConfig,
		"runc":                      runcWrapper,
		"cni/conf/sandbox.conflist": cniConfig,
		"kubelet.yaml":              kubeletConfig,
		"Corefile":                  corefile,
		"audit-policy.yaml":         auditPolicy,
	} {
		if err := os.WriteFile(state(name), []byte(content), 0o755); err != nil {
			return err
		}
	}
	return errors.Join(writeCredentials(), writeSimulationConfig())
}

// componentArgs holds each component's command line; $S is the state directory.
var componentArgs = map[string]string{
	"containerd": "--config=$S/containerd.toml",
	"coredns":    "-conf=$S/Corefile",
	"etcd": "--data-dir=$S/etcd --unsafe-no-fsync --logger=zap --heartbeat-interval=100 --election-timeout=500" +
		" --listen-client-urls=" + etcdURL + " --advertise-client-urls=" + etcdURL,
	"kube-apiserver": "--etcd-servers=" + etcdURL + " --advertise-address=" + NodeIP + " --service-cluster-ip-range=" + serviceRange + `
		--authorization-mode=RBAC --client-ca-file=$S/ca.crt --tls-cert-file=$S/server.crt --tls-private-key-file=$S/server.key
		--service-account-issuer=https://kubernetes.default.svc
		--service-account-key-file=$S/accounts.key --service-account-signing-key-file=$S/accounts.key
		--kubelet-preferred-address-types=InternalIP --kubelet-client-certificate=$S/admin.crt --kubelet-client-key=$S/admin.key
		--audit-policy-file=$S/audit-policy.yaml --audit-log-maxsize=4096 --audit-log-path=` + auditLog + `
		--disable-admission-plugins=TaintNodesByCondition --enable-priority-and-fairness=false --profiling=false`,
	"kube-controller-manager": `--kubeconfig=$S/kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000
		--root-ca-file=$S/ca.crt --service-account-private-key-file=$S/accounts.key --flex-volume-plugin-dir=$S/volume-plugins`,
	"kube-scheduler": "--kubeconfig=$S/kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000",
	"kubelet":        "--kubeconfig=$S/kubeconfig --config=$S/kubelet.yaml --node-ip=" + NodeIP,
	programKWOK:      kwokArgs,
	"kube-proxy": `--kubeconfig=$S/kubeconfig --oom-score-adj=0 --conntrack-max-per-core=0
		--conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 --cluster-cidr=` + podRange,
}

func (c *Cluster) argsOf(component string) []string {
	args := strings.Fields(strings.ReplaceAll(componentArgs[component], "$S", stateDir))
	if !c.HasNode() {
		args = c.loopback.adapt(component, args)
	}
	// A kubelet without cgroupsPerQOS panics when it resizes a pod, which it rarely does unasked (kubernetes#137993). 1.35 locks the gate.
	if component == "kubelet" && c.Minor < 35 {
		args = append(args, "--feature-gates=InPlacePodVerticalScaling=false")
	}
	if component == apiServer && c.Minor >= 34 {
		args = append(args, "--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true")
	}
	if component == apiServer {
		// It would take a watch from version 0, such as KWOK's or a hook's of its pods, for a streamed list, and refuse it: this etcd is too old for those.
		args = append(args, "--feature-gates=WatchList=false")
	}
	if c.HasWorkloadAPI && slices.Contains([]string{apiServer, "kube-controller-manager", "kube-scheduler"}, component) {
		args = append(args, "--feature-gates=GenericWorkload=true")
	}
	if c.HasWorkloadAPI && component == apiServer {
		args = append(args, "--runtime-config=scheduling.k8s.io/v1beta1=true")
	}
	if component == apiServer && c.NoKubelet {
		// Without kube-proxy, it must call a webhook at its pod's address.
		args = append(args, "--enable-aggregator-routing")
	}
	if component == "kube-controller-manager" {
		args = append(args, "--controllers="+c.controllers())
	}
	if component == "kube-scheduler" && c.simulatesNodes() {
		args = append(args, "--config="+state("scheduler.yaml"))
	}
	return args
}

func (c *Cluster) controllers() string {
	names := "*"
	if !c.simulatesNodes() {
		names += ",-nodelifecycle"
	}
	if c.Minor >= 30 {
		// It only adds warnings to a policy's status, for which it reads the CRDs' whole OpenAPI each time.
		names += ",-validatingadmissionpolicy-status-controller"
	}
	return names
}

// envOf suits a component to a machine whose few cores several clusters share.
func (c *Cluster) envOf(component string) []string {
	// Memory is cheaper here than the garbage collector's time.
	env := []string{"PATH=" + os.Getenv("PATH"), "GOGC=300", "GOMEMLIMIT=13GiB"}
	if component != apiServer {
		// They are mostly idle, and would spend more on waking threads than on work.
		env = append(env, "GOMAXPROCS=1")
	} else if c.IsOnlyCluster {
		env = append(env, "GOGC=800")
	}
	return env
}

// prepareEnvironment puts the matching kubectl first, and drops proxies, which
// are out of reach and would capture requests to the node.
func prepareEnvironment() error {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		if err := os.Unsetenv(name); err != nil {
			return fmt.Errorf("cannot unset %s: %w", name, err)
		}
	}
	return os.Setenv("PATH", state("bin")+":"+strings.Join(searchPath(), ":"))
}
