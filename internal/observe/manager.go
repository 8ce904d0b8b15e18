package observe

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/api"
)

func (o *Observer) readReport(ctx context.Context, b *builder) (*api.Report, error) {
	report, err := readExact[corev1.ConfigMap](ctx, o, b, o.App.ReportRef())
	if report == nil {
		return nil, err
	}
	return api.ReadReport(report.Data), nil
}

func (o *Observer) readUnitImage(ctx context.Context) (components.UnitImage, error) {
	set, err := kube.Get[appsv1.StatefulSet](ctx, o.Client, o.App.Ref(kube.StatefulSet, o.App.Name))
	if set == nil {
		return components.UnitImage{}, err
	}
	return components.UnitImageOf(set.Spec.Template.Spec), nil
}
