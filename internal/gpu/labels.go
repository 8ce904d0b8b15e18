package gpu

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// TypeLabels are those in which vendors and clouds give a node's type of GPU. No other node has them.
var TypeLabels = []string{
	"nvidia.com/gpu.product",
	"amd.com/gpu.product-name",
	"cloud.google.com/gke-accelerator",
	"karpenter.k8s.aws/instance-gpu-name",
	"eks.amazonaws.com/instance-gpu-name",
	"karpenter.azure.com/sku-gpu-name",
}

// TypeLabelIn returns the one among a node's labels that best tells types apart, or nothing. On AKS that is the size of the machine.
func TypeLabelIn(labels map[string]string) string {
	for _, label := range append(slices.Clone(TypeLabels), corev1.LabelInstanceTypeStable) {
		if labels[label] != "" {
			return label
		}
	}
	return ""
}
