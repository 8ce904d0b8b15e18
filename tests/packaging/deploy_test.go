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
	"gopkg.in/yaml.v3"

	"example.com/training-operator/internal/pack"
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

func TestCharmcraftPacksTheSameBases(t *testing.T) {
	var recipe struct {
		Base      string
		Platforms map[string]any
	}
	require.NoError(t, yaml.Unmarshal(read("charmcraft.yaml"), &recipe))
	require.Empty(t, recipe.Base, "charmcraft refuses a base beside platforms that name theirs")
	var packed []string
	for _, arch := range []string{"amd64", "arm64"} {
		var releases []string
		for _, base := range must(charm.ReadManifest(bytes.NewReader(pack.Manifest(arch)))).Bases {
			require.Equal(t, []string{arch}, base.Architectures)
			releases = append(releases, base.Channel.Track)
			packed = append(packed, base.Name+"@"+base.Channel.Track+":"+arch)
		}
		require.Equal(t, []string{"24.04", "22.04", "20.04"}, releases)
	}
	require.ElementsMatch(t, packed, slices.Collect(maps.Keys(recipe.Platforms)))
}

func terraformBlocks(t *testing.T, file string) map[string]*hclsyntax.Body {
	parsed, problems := hclsyntax.ParseConfig(read(file), file, hcl.InitialPos)
	require.Empty(t, problems)
	blocks := map[string]*hclsyntax.Body{}
	for _, block := range parsed.Body.(*hclsyntax.Body).Blocks {
		blocks[strings.Join(block.Labels, ".")] = block.Body
	}
	return blocks
}

func TestTheTerraformModule(t *testing.T) {
	const dir = "terraform/local"
	meta := must(charm.ReadMeta(bytes.NewReader(read("metadata.yaml"))))
	main := terraformBlocks(t, dir+"/main.tf")
	provider, problems := main[""].Blocks[0].Body.Attributes["juju"].Expr.Value(nil)
	require.Empty(t, problems)
	require.Equal(t, "> 2.2.1", provider.GetAttr("version").AsString())
	require.Contains(t, main["juju_application.training_operator"].Attributes, "model_uuid")

	want := []string{"app_name", "base", "charm_path", "config", "model_uuid"}
	require.Equal(t, want, slices.Sorted(maps.Keys(terraformBlocks(t, dir+"/variables.tf"))))
	for _, name := range want {
		require.Contains(t, string(read(dir+"/main.tf")), "= var."+name+"\n")
	}

	outputs := terraformBlocks(t, dir+"/outputs.tf")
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

func TestTheLocalModuleInstallsThisCharmAndReplacesNone(t *testing.T) {
	blocks := map[string]hclsyntax.Attributes{}
	for _, block := range terraformBlocks(t, "terraform/local/main.tf")["juju_application.training_operator"].Blocks {
		blocks[block.Type] = block.Body.Attributes
	}
	require.NotContains(t, blocks, "charm")
	name, _ := blocks["local_charm"]["name"].Expr.Value(nil)
	require.Equal(t, must(charm.ReadMeta(bytes.NewReader(read("metadata.yaml")))).Name, name.AsString())
	guarded, _ := blocks["lifecycle"]["prevent_destroy"].Expr.Value(nil)
	require.True(t, guarded.True())
}
