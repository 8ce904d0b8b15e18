package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
)

// ProvideVolumes gives each PersistentVolumeClaim that names no class a
// directory on the node, from now on. Kubernetes does the binding.
func (c *Cluster) ProvideVolumes() {
	c.volumes.Do(func() {
		provide := func(object any) {
			if err := c.provideVolume(context.Background(), object.(*corev1.PersistentVolumeClaim)); err != nil {
				fmt.Fprintln(os.Stderr, "sandbox:", err)
			}
		}
		_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: cache.NewListWatchFromClient(c.Clientset.CoreV1().RESTClient(), "persistentvolumeclaims", metav1.NamespaceAll, fields.Everything()),
			ObjectType:    &corev1.PersistentVolumeClaim{},
			Handler:       cache.ResourceEventHandlerFuncs{AddFunc: provide, UpdateFunc: func(_, claim any) { provide(claim) }},
			// This retries a failure.
			ResyncPeriod: 5 * time.Second,
		})
		go informer.RunWithContext(context.Background())
	})
}

func (c *Cluster) provideVolume(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.Spec.VolumeName != "" || claim.Spec.StorageClassName != nil {
		return nil
	}
	name := "pvc-" + string(claim.UID)
	dir := state("volumes", name)
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o777)); err != nil {
		return fmt.Errorf("cannot make a directory for the claim %s: %w", claim.Name, err)
	}
	_, err := c.Clientset.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:               claim.Spec.Resources.Requests,
			AccessModes:            claim.Spec.AccessModes,
			ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}},
		},
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("cannot create a volume for the claim %s: %w", claim.Name, err)
	}
	return nil
}
