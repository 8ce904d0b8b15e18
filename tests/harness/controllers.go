package harness

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/pebble"
	"example.com/training-operator/tests/sandbox"
)

// TokenFile is where a pod finds its ServiceAccount's.
const TokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token"

// A Runner runs a pod's program until ctx ends. files are what the pod mounts.
type Runner func(ctx context.Context, pod *corev1.Pod, files map[string][]byte) error

// RunControllers is for a sandbox without a kubelet, where the model's pods go to a simulated node. It runs
// each one's controller as a process while the pod lasts, and the manager's through runManager. They need host-network.
func (w *World) RunControllers(runManager Runner) {
	ctx, stopAll := context.WithCancel(w.Ctx)
	events, err := w.Clientset.CoreV1().Pods(w.Model.Name).Watch(ctx, metav1.ListOptions{LabelSelector: components.PodLabel})
	require.NoError(w.T, err)
	var running sync.WaitGroup
	w.T.Cleanup(func() {
		stopAll()
		running.Wait()
	})
	running.Go(func() {
		stops := map[types.UID]func(){}
		for event := range events.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			switch {
			case !ok:
			case (event.Type == watch.Deleted || pod.DeletionTimestamp != nil) && stops[pod.UID] != nil:
				stops[pod.UID]()
			case pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && stops[pod.UID] == nil:
				ctx, stop := context.WithCancel(ctx)
				done := make(chan struct{})
				// Its successor needs its ports.
				stops[pod.UID] = func() { stop(); <-done }
				running.Go(func() {
					defer close(done)
					if err := w.runPod(ctx, pod, runManager); ctx.Err() == nil {
						assert.NoError(w.T, err, pod.Name)
					}
				})
			}
		}
	})
}

func (w *World) runPod(ctx context.Context, pod *corev1.Pod, runManager Runner) error {
	files, err := w.filesOf(ctx, pod)
	if err != nil {
		return err
	}
	id := pod.Labels[components.ComponentLabel]
	if id == components.ManagerID {
		return runManager(ctx, pod, files)
	}
	var layer pebble.Layer
	server, err := url.Parse(w.Config.Host)
	if err = errors.Join(err, yaml.Unmarshal(files["/etc/charm/layer.yaml"], &layer)); err != nil {
		return err
	}
	return w.RunProcess(ctx, sandbox.Process{
		Program: id, Files: files, Args: strings.Fields(layer.Services[pebble.Name].Command)[1:],
		Env: []string{"KUBERNETES_SERVICE_HOST=" + server.Hostname(), "KUBERNETES_SERVICE_PORT=" + server.Port(), "MY_POD_NAMESPACE=" + pod.Namespace},
	})
}

// filesOf returns the Secrets, ConfigMaps and token that a pod mounts.
func (w *World) filesOf(ctx context.Context, pod *corev1.Pod) (map[string][]byte, error) {
	core := w.Clientset.CoreV1()
	day := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 3600))}}
	token, err := core.ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, day, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot get the token of %s: %w", pod.Name, err)
	}
	account := path.Dir(TokenFile)
	files := map[string][]byte{TokenFile: []byte(token.Status.Token), account + "/ca.crt": w.Config.CAData, account + "/namespace": []byte(pod.Namespace)}
	sources := map[string]corev1.VolumeSource{}
	for _, volume := range pod.Spec.Volumes {
		sources[volume.Name] = volume.VolumeSource
	}
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		if source := sources[mount.Name].Secret; source != nil {
			secret, err := core.Secrets(pod.Namespace).Get(ctx, source.SecretName, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			for _, item := range source.Items {
				files[path.Join(mount.MountPath, item.Path)] = secret.Data[item.Key]
			}
		}
		if source := sources[mount.Name].ConfigMap; source != nil {
			configMap, err := core.ConfigMaps(pod.Namespace).Get(ctx, source.Name, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			for name, text := range configMap.Data {
				files[path.Join(mount.MountPath, name)] = []byte(text)
			}
		}
	}
	return files, nil
}
