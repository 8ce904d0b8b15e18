package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// A Cluster is a running node. Its clients act as the administrator.
type Cluster struct {
	Installation
	Kubeconfig string
	// Config has no rate limit. Copy it before changing it.
	Config    *rest.Config
	Clientset kubernetes.Interface
	Dynamic   dynamic.Interface
	// WorkDir is scratch space that vanishes with the sandbox.
	WorkDir  string
	BootTime time.Duration

	mu         sync.Mutex
	components map[string]component

	deathsMu sync.Mutex
	deaths   []string

	imagesMu sync.Mutex
	loaded   map[string]bool

	volumes sync.Once

	// loopback is set for a control plane without a node.
	loopback *loopbackAddresses
}

func newCluster(in Installation) (*Cluster, error) {
	c := &Cluster{
		Installation: in, Kubeconfig: state("kubeconfig"), WorkDir: state("work"),
		components: map[string]component{}, loaded: map[string]bool{},
	}
	var err error
	if in.Charm != "" {
		// Another set-up may pack newer code while this sandbox runs.
		c.Charm = state("training-operator.charm")
		if err := run(context.Background(), "", nil, in.Programs["busybox"], "cp", in.Charm, c.Charm); err != nil {
			return nil, err
		}
	}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err == nil {
		err = rest.LoadTLSFiles(c.Config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load %s: %w", c.Kubeconfig, err)
	}
	c.Config.CAFile, c.Config.CertFile, c.Config.KeyFile = "", "", ""
	c.Config.QPS, c.Config.WarningHandler = -1, rest.NoWarnings{}
	if c.Clientset, err = kubernetes.NewForConfig(c.Config); err == nil {
		c.Dynamic, err = dynamic.NewForConfig(c.Config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot create a client: %w", err)
	}
	return c, nil
}

// Program returns the path of a program that Setup found, fetched or built.
func (c *Cluster) Program(name string) (string, error) {
	path, ok := c.Programs[name]
	if !ok {
		return "", fmt.Errorf("cannot find the program %s: ask for it with NeedTrainer, NeedQueues, NeedPrometheus or NeedFrameworks", name)
	}
	return path, nil
}

// Kubectl runs kubectl and returns its standard output. An error includes its
// standard error.
func (c *Cluster) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, c.Programs["kubectl"], args...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr, cmd.Env = strings.NewReader(stdin), &stderr, append(c.Environ(), "GOGC=off", "GOMAXPROCS=1")
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("cannot run kubectl %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), err
}

// Environ returns an environment in which kubectl talks to this cluster and
// leaves the user's own cache alone.
func (c *Cluster) Environ() []string {
	return append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+state("kubectl-cache"))
}

// AddHost makes name resolve to ip for processes of the sandbox, but not for
// pods. Go's resolver may take five seconds to notice if it has been used before.
func (c *Cluster) AddHost(name, ip string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	path := state("masks", "hosts")
	old, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("cannot add the host %s: %w", name, err)
	}
	hosts := ip + " " + name + "\n"
	for line := range strings.Lines(string(old)) {
		if !strings.HasSuffix(line, " "+name+"\n") {
			hosts += line
		}
	}
	return os.WriteFile(path, []byte(hosts), 0o644)
}

// Apply is ApplyAs with the field manager "sandbox".
func (c *Cluster) Apply(ctx context.Context, manifests string) error {
	return ApplyAs(ctx, c.Config, "sandbox", manifests)
}

// ApplyAs force-applies YAML or JSON documents server-side, in order, with the
// given credentials. An object without a namespace goes to "default". The API
// server's error stays in the chain.
func ApplyAs(ctx context.Context, config *rest.Config, manager, manifests string) error {
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("cannot create a client: %w", err)
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("cannot create a client: %w", err)
	}
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifests), 4096)
	for {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("cannot parse a manifest: %w", err)
		}
		if len(object.Object) == 0 {
			continue
		}
		served, err := discover(ctx, clientset, &object)
		if err == nil {
			namespace := ""
			if served.Namespaced {
				namespace = cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
			}
			_, err = client.Resource(object.GroupVersionKind().GroupVersion().WithResource(served.Name)).Namespace(namespace).
				Apply(ctx, object.GetName(), &object, metav1.ApplyOptions{FieldManager: manager, Force: true})
		}
		if err != nil {
			return fmt.Errorf("cannot apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

// discover finds an object's resource, allowing time for a CRD that was just made.
func discover(ctx context.Context, clientset kubernetes.Interface, object *unstructured.Unstructured) (metav1.APIResource, error) {
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		list, err := clientset.Discovery().ServerResourcesForGroupVersion(object.GetAPIVersion())
		if err == nil {
			for _, resource := range list.APIResources {
				if resource.Kind == object.GetKind() && !strings.Contains(resource.Name, "/") {
					return resource, nil
				}
			}
			err = &meta.NoKindMatchError{GroupKind: object.GroupVersionKind().GroupKind()}
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return metav1.APIResource{}, err
		}
	}
}
