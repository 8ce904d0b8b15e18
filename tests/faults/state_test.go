package faults_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/migrate"
	"example.com/training-operator/internal/pki"
	"example.com/training-operator/tests/harness"
)

// A state is each of an application's objects as YAML, without what differs
// between two undisturbed runs.
type state map[string]string

// accidents are fields that hold an identity, a counter or a digest of key material.
var accidents = [][]string{
	{"status"},
	{"metadata", "uid"},
	{"metadata", "resourceVersion"},
	{"metadata", "generation"},
	{"metadata", "creationTimestamp"},
	{"metadata", "managedFields"},
	{"metadata", "annotations", kube.Prefix + "digest"},
	{"metadata", "annotations", "deployment.kubernetes.io/revision"},
	{"spec", "clusterIP"},
	{"spec", "clusterIPs"},
	{"spec", "template", "metadata", "annotations", kube.Prefix + "certificate"},
	{"spec", "template", "metadata", "annotations", kube.Prefix + "files"},
	{"spec", "template", "metadata", "annotations", kube.Prefix + "restart"},
}

var (
	pemBlock = regexp.MustCompile(`(?s)-----BEGIN.*?-----END`)
	caBundle = regexp.MustCompile(`caBundle: \S+`)
	ownerUID = regexp.MustCompile(`uid: [0-9a-f-]{36}`)
	// The manager's settings have the model's name.
	settingsDigest = regexp.MustCompile(`"settings":"[0-9a-f]+"`)
	// The names of the pods' files and of the probe end in a digest of key material, or of the model's name.
	nameDigest = regexp.MustCompile(`(-files|charm-probe)-[0-9a-f]{8,}`)
)

func withoutDigests(text string) string { return nameDigest.ReplaceAllString(text, "$1") }

// stateOf leaves out the accidents, and any fields to ignore.
func stateOf(w *harness.World, ignore ...[]string) state {
	w.T.Helper()
	s := state{}
	anonymous := strings.NewReplacer(w.Model.Name, "MODEL", w.Model.UUID, "UUID")
	owned := components.App{Name: w.App.Name, Model: w.Model.Name}.OwnerSelector()
	// Juju's label also finds what the Python charm left, and what lacks the charm's own labels.
	stray := "app.juju.is/created-by,model.juju.is/name=" + w.Model.Name + ",!" + kube.Prefix + "application"
	for _, kind := range append([]kube.Kind{kube.CRD}, harness.Managed()...) {
		selectors := []string{owned, stray}
		if kind == kube.CRD {
			selectors = []string{""}
		}
		for _, selector := range selectors {
			list, err := w.Client(kind, w.Model.Name).List(w.Ctx, metav1.ListOptions{LabelSelector: selector})
			if apierrors.IsNotFound(err) {
				continue
			}
			require.NoError(w.T, err)
			for _, object := range list.Items {
				// Several under one name add up, so that one that was never pruned shows.
				s[anonymous.Replace(withoutDigests(kind.Name+" "+object.GetName()))] += anonymous.Replace(withoutDigests(normalise(kind, object, ignore)))
			}
		}
	}
	return s
}

func normalise(kind kube.Kind, object unstructured.Unstructured, ignore [][]string) string {
	var appliers []string
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == kube.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply || entry.Manager == migrate.Manager {
			appliers = append(appliers, entry.Manager)
		}
	}
	slices.Sort(appliers)
	for _, path := range slices.Concat(accidents, ignore) {
		unstructured.RemoveNestedField(object.Object, path...)
	}
	content := object.Object
	switch {
	case kind == kube.Secret:
		data, _, _ := unstructured.NestedStringMap(content, "data")
		for key, value := range data {
			data[key] = countCertificates(value)
		}
		content["data"] = data
	// The manager's program is too long to compare as YAML.
	case content["binaryData"] != nil:
		content["binaryData"] = kube.Digest(fmt.Sprint(content["binaryData"]))
	// Kubernetes fills these in when it gets to it.
	case content["aggregationRule"] != nil:
		delete(content, "rules")
	}
	text := pemBlock.ReplaceAllString(string(harness.Must(yaml.Marshal(content))), "PEM")
	text = caBundle.ReplaceAllStringFunc(text, func(line string) string {
		return "caBundle: " + countCertificates(strings.TrimPrefix(line, "caBundle: "))
	})
	text = settingsDigest.ReplaceAllString(text, "settings")
	return fmt.Sprintf("%sappliedBy: %v\n", ownerUID.ReplaceAllString(text, "uid"), appliers)
}

// countCertificates keeps enough of key material to show a CA that was never dropped.
func countCertificates(encoded string) string {
	return fmt.Sprint(len(pki.Parse(harness.Must(base64.StdEncoding.DecodeString(encoded)))), " certificates")
}

// requireState compares object by object, for a diff that can be read.
func requireState(w *harness.World, want state, ignore ...[]string) {
	w.T.Helper()
	have := stateOf(w, ignore...)
	require.Equal(w.T, slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(have)))
	for name := range want {
		require.Equal(w.T, want[name], have[name], name)
	}
}
