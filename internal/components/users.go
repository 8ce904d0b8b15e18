package components

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"example.com/training-operator/internal/runs"
)

// userRules keep the annotation that names a job's submitter true.
type userRules struct {
	// OfAllKinds has the disabled kinds too, whose jobs get runs when they are enabled.
	OfAllKinds, OfEnabledKinds []admissionv1.RuleWithOperations
	// NeedsName and IsForged are conditions in CEL. Refusal is the message for the second.
	NeedsName, IsForged, Refusal string
}

// UserRules are for the manager's webhook, and for the policy that backs it.
func (o options) UserRules() userRules {
	given := fmt.Sprintf("object.metadata.?annotations[?%q]", runs.UserAnnotation)
	stored := fmt.Sprintf("oldObject.metadata.?annotations[?%q]", runs.UserAnnotation)
	// A restore keeps the name, if it is made by someone who could act as any user.
	const isRestored = "'velero.io/restore-name' in object.metadata.?labels.orValue({}) && authorizer.group('').resource('users').check('impersonate').allowed()"
	all := o.registry.JobKinds()
	return userRules{
		OfAllKinds:     rulesFor(all),
		OfEnabledKinds: rulesFor(slices.DeleteFunc(slices.Clone(all), func(k JobKind) bool { return !k.EnabledIn(o.Config) })),
		NeedsName:      fmt.Sprintf("oldObject == null ? !(%s) : %s != %s", isRestored, given, stored),
		IsForged: fmt.Sprintf("%[1]s.hasValue() && (oldObject == null ? %[1]s.value() != request.userInfo.username && !(%[3]s) : %[1]s != %[2]s)",
			given, stored, isRestored),
		Refusal: "the annotation " + runs.UserAnnotation + " names who submitted the job, and cannot be set to another name. Take it out of the manifest",
	}
}

func rulesFor(kinds []JobKind) (rules []admissionv1.RuleWithOperations) {
	for _, kind := range kinds {
		if last := len(rules) - 1; last >= 0 && rules[last].APIGroups[0] == kind.Group {
			rules[last].Resources = append(rules[last].Resources, kind.Resource)
			continue
		}
		rules = append(rules, admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{kind.Group}, APIVersions: []string{kind.Version}, Resources: []string{kind.Resource}, Scope: new(admissionv1.AllScopes)},
		})
	}
	return rules
}
