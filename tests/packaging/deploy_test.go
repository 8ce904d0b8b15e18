package packaging_test

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/juju/charm/v12"
	"github.com/stretchr/testify/require"
)

// A small part of the Charmed Kubeflow bundle.
const kubeflowBundle = `
bundle: kubernetes
applications:
  kubeflow-dashboard: {charm: kubeflow-dashboard, channel: 1.10/stable, scale: 1, trust: true}
  training-operator: {charm: training-operator, channel: 1.9/stable, scale: 1, trust: true}
relations:
  - [kubeflow-dashboard:links, training-operator:dashboard-links]
`

func TestBundleOverlay(t *testing.T) {
	meta := must(charm.ReadMeta(bytes.NewReader(read("metadata.yaml"))))
	overlay := must(charm.StreamBundleDataSource(bytes.NewReader(read("examples/kubeflow-overlay.yaml")), "/checkout/examples"))
	require.NoError(t, overlay.Parts()[0].UnmarshallError)
	bundle := must(charm.ReadAndMergeBundleData(must(charm.StreamBundleDataSource(strings.NewReader(kubeflowBundle), "/")), overlay))

	app := bundle.Applications["training-operator"]
	require.Equal(t, "/checkout/dist/training-operator_amd64.charm", app.Charm)
	require.Empty(t, app.Channel, "a local charm has no channel")
	require.True(t, app.RequiresTrust)
	must(must(charm.ReadConfig(bytes.NewReader(read("config.yaml")))).ValidateSettings(app.Options))
	require.Len(t, bundle.Relations, 4)
	for _, side := range slices.Concat(bundle.Relations...) {
		if endpoint, ours := strings.CutPrefix(side, "training-operator:"); ours {
			require.Contains(t, meta.CombinedRelations(), endpoint)
		}
	}
	// Verify wants a local charm's file to exist.
	app.Charm = meta.Name
	require.NoError(t, bundle.Verify(nil, nil, nil))
}

func terraformBlocks(t *testing.T, file string) map[string]*hclsyntax.Body {
	parsed, problems := hclsyntax.ParseConfig(read("terraform/"+file), file, hcl.InitialPos)
	require.Empty(t, problems)
	blocks := map[string]*hclsyntax.Body{}
	for _, block := range parsed.Body.(*hclsyntax.Body).Blocks {
		blocks[strings.Join(block.Labels, ".")] = block.Body
	}
	return blocks
}

func TestTerraformModule(t *testing.T) {
	require.Contains(t, terraformBlocks(t, "main.tf"), "juju_application.training_operator")
	require.Equal(t, []string{"app_name", "base", "channel", "config", "model_name", "resources", "revision"}, slices.Sorted(maps.Keys(terraformBlocks(t, "variables.tf"))))

	meta := must(charm.ReadMeta(bytes.NewReader(read("metadata.yaml"))))
	outputs := terraformBlocks(t, "outputs.tf")
	require.Contains(t, outputs, "app_name")
	for name, endpoints := range map[string]map[string]charm.Relation{"provides": meta.Provides, "requires": meta.Requires} {
		value, problems := outputs[name].Attributes["value"].Expr.Value(nil)
		require.Empty(t, problems)
		require.Len(t, value.AsValueMap(), len(endpoints))
		for endpoint := range endpoints {
			require.Equal(t, endpoint, value.AsValueMap()[strings.ReplaceAll(endpoint, "-", "_")].AsString())
		}
	}
}
