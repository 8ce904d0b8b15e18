package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// newestPackagedMinor is that of the last Kubernetes which conda-forge has. Later ones are built from their Go module.
const newestPackagedMinor = 34

var kubernetesPrograms = []string{"kubectl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"}

// stagingModule matches those that Kubernetes' go.mod takes from its own tree, which its module lacks.
var stagingModule = regexp.MustCompile(`(?m)^\s*(k8s\.io/\S+) => \./staging/`)

// buildKubernetes builds its programs into a directory, in a module of their own that takes each staging module from its release.
func (in *installer) buildKubernetes(ctx context.Context, bin string, release *version.Version) error {
	work, err := os.MkdirTemp(in.CacheDir, "kubernetes-build")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	module := "k8s.io/kubernetes@v" + release.String()
	download := exec.CommandContext(ctx, "go", "mod", "download", "-json", module)
	download.Dir = work
	answer, err := download.Output()
	var found struct{ GoMod string }
	if err != nil || json.Unmarshal(answer, &found) != nil {
		return fmt.Errorf("cannot fetch %s; give KUBERNETES_VERSION a release that exists: %s", module, lastLines(answer, 5))
	}
	upstream, err := os.ReadFile(found.GoMod)
	if err != nil {
		return err
	}
	goMod := fmt.Sprintf("module sandbox\n\nrequire k8s.io/kubernetes v%s\n", release)
	for _, staging := range stagingModule.FindAllStringSubmatch(string(upstream), -1) {
		goMod += fmt.Sprintf("replace %s => %[1]s v0.%d.%d\n", staging[1], release.Minor(), release.Patch())
	}
	if err := os.WriteFile(filepath.Join(work, "go.mod"), []byte(goMod), 0o644); err != nil {
		return err
	}
	flags := []string{"-s", "-w"}
	for _, stamped := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		flags = append(flags, fmt.Sprintf("-X %s.gitVersion=v%s -X %[1]s.gitMajor=1 -X %[1]s.gitMinor=%[3]d", stamped, release, release.Minor()))
	}
	args := []string{"build", "-mod=mod", "-trimpath", "-ldflags=" + strings.Join(flags, " "), "-o", bin + "/"}
	for _, name := range kubernetesPrograms {
		args = append(args, "k8s.io/kubernetes/cmd/"+name)
	}
	return run(ctx, work, []string{"CGO_ENABLED=0"}, "go", args...)
}
