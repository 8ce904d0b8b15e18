package harness

import (
	"fmt"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// CheckProfileRoles requires that, in a Kubeflow profile, admins and editors
// can submit the kinds and viewers can only read them.
func (w *World) CheckProfileRoles(kinds ...string) {
	w.T.Helper()
	for _, role := range []string{"admin", "edit", "view"} {
		w.BindProfileRole(role, role, w.Jobs)

		config := rest.CopyConfig(w.Config)
		config.Impersonate.UserName = role
		user := Must(dynamic.NewForConfig(config))
		for _, kind := range kinds {
			job := w.dryJob(kind)
			client := user.Resource(resourceOf(kindOf(job))).Namespace(w.Jobs)
			w.Until(role+" can list "+kind, func() error {
				_, err := client.List(w.Ctx, metav1.ListOptions{})
				return err
			})
			dry := []string{metav1.DryRunAll}
			_, err := client.Create(w.Ctx, job, metav1.CreateOptions{DryRun: dry})
			if role != "view" {
				require.NoError(w.T, err)
				continue
			}
			require.True(w.T, apierrors.IsForbidden(err), err)
			require.True(w.T, apierrors.IsForbidden(client.Delete(w.Ctx, "any", metav1.DeleteOptions{DryRun: dry})))
		}
	}
}

// BindProfileRole gives a user what Kubeflow gives a profile's admins, editors or viewers: the role admin, edit or view.
func (w *World) BindProfileRole(user, role, namespace string) {
	w.T.Helper()
	w.Put(fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: kubeflow-%[1]s},
 aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.kubeflow.org/aggregate-to-kubeflow-%[1]s: "true"}}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[3]s, namespace: %[2]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubeflow-%[1]s}, subjects: [{kind: User, name: %[3]s}]}`, role, namespace, user))
}
