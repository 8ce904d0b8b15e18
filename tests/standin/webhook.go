package standin

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const modelOperator = "modeloperator"

func (m *Model) userPrefix() string { return "system:serviceaccount:" + m.Name + ":" }

// createdBy is what the webhook stamps on objects, and what removal looks for.
func (m *Model) createdBy(app string) labels.Set {
	return labels.Merge(m.labels(), labels.Set{labelCreatedBy: app})
}

func (m *Model) startWebhook(ctx context.Context) error {
	m.webhook = httptest.NewTLSServer(http.HandlerFunc(m.admit))
	configuration := &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "juju-model-admission-" + m.Name, Labels: m.labels()},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "admission.juju.is",
			ClientConfig: registrationv1.WebhookClientConfig{
				URL:      &m.webhook.URL,
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: m.webhook.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*"}},
			}},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: m.labels()},
			ObjectSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: labelNoWebhook, Operator: metav1.LabelSelectorOpDoesNotExist},
			}},
			// Juju's handler ignores the rest; leaving them out saves the calls.
			MatchConditions: []registrationv1.MatchCondition{
				{Name: "model-account", Expression: fmt.Sprintf("request.userInfo.username.startsWith(%q)", m.userPrefix())},
				{Name: "not-a-review", Expression: "!request.kind.kind.endsWith('Review')"},
			},
			FailurePolicy:           new(registrationv1.Ignore),
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}
	if m.options.IgnoreDisableWebhook {
		configuration.Webhooks[0].ObjectSelector = nil
	}
	kube := m.controller.kube
	if _, err := kube.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(ctx, configuration, metav1.CreateOptions{}); err != nil {
		return err
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: modelOperator, Labels: labels.Set{labelName: modelOperator}}}
	if _, err := kube.CoreV1().ServiceAccounts(m.Name).Create(ctx, account, metav1.CreateOptions{}); err != nil {
		return err
	}
	return m.awaitWebhook(ctx)
}

func (m *Model) awaitWebhook(ctx context.Context) error {
	config := rest.CopyConfig(m.controller.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: m.userPrefix() + modelOperator, Groups: []string{"system:masters"}}
	operator, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	return poll(ctx, "the labelling webhook", func(ctx context.Context) (bool, error) {
		probe, err := operator.CoreV1().ConfigMaps(m.Name).Create(ctx,
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil && probe.Labels[labelCreatedBy] == modelOperator, err
	})
}

// admit labels whatever an account with an application's name label writes.
func (m *Model) admit(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var object metav1.PartialObjectMetadata
	if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &object) != nil {
		http.Error(w, "cannot parse the review", http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	name := strings.TrimPrefix(review.Request.UserInfo.Username, m.userPrefix())
	account, err := m.controller.kube.CoreV1().ServiceAccounts(m.Name).Get(r.Context(), name, metav1.GetOptions{})
	if err == nil && account.Labels[labelName] != "" {
		merged := labels.Merge(object.Labels, m.createdBy(account.Labels[labelName]))
		review.Response.Patch, _ = json.Marshal([]map[string]any{{"op": "add", "path": "/metadata/labels", "value": merged}})
		review.Response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	review.Request = nil
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}
