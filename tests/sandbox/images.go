package sandbox

import (
	"context"
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"strings"
)

// The images that LoadImage can assemble. No other image can be pulled.
const (
	// ImageDefault is like Canonical's rock: Pebble 1.25 at /bin/pebble, the
	// operator at /manager, and a layer of its own. It is loaded at boot.
	ImageDefault = "docker.io/charmedkubeflow/training-operator:1.9.3-9e9ea13"
	// ImageRock is a non-root rock with Pebble 1.28 at /usr/bin/pebble.
	ImageRock = "sandbox.test/training-operator:rock"
	// ImageOldPebble is a rock whose Pebble has no --https flag.
	ImageOldPebble = "sandbox.test/training-operator:old-pebble"
	// ImageStrictPebble is a rock whose Pebble, like 1.22 to 1.24, takes --https but refuses a certificate as an identity.
	ImageStrictPebble = "sandbox.test/training-operator:strict-pebble"
	// ImageNoRateFlags is a rock whose operator, like those before 1.9, lacks --kube-api-qps.
	ImageNoRateFlags = "sandbox.test/training-operator:no-rate-flags"
	// ImageDistroless holds only /manager.
	ImageDistroless = "sandbox.test/training-operator:distroless"
	// ImageCrashing is a rock whose /manager prints CrashLine and exits 1.
	ImageCrashing = "sandbox.test/training-operator:crashing"
	// ImageBusybox has a shell and tools. It is loaded at boot, as are the next three.
	ImageBusybox = "docker.io/library/busybox:1.36"
	// ImageUnit stands for Juju's base image of a charm: it has a shell, gzip and sha256sum, and no Pebble.
	ImageUnit = "sandbox.test/juju/charm-base:ubuntu-24.04"
	// ImageAlpine is what the operator uses for PyTorch workers' init container.
	ImageAlpine = "docker.io/library/alpine:3.10"
	// ImageKubectl is what the operator uses to copy kubectl into an MPIJob's launcher.
	ImageKubectl = "ghcr.io/kubeflow/training-v1/kubectl-delivery:latest"

	// ImageTrainer and ImageJobSet are distroless. They and ImageTrainerRock,
	// which has Pebble 1.28, require NeedTrainer.
	ImageTrainer     = "ghcr.io/kubeflow/trainer/trainer-controller-manager:v2.4.0"
	ImageJobSet      = "registry.k8s.io/jobset/jobset:v0.13.0"
	ImageTrainerRock = "sandbox.test/trainer:rock"

	// These are distroless, and require NeedQueues.
	ImageKueue      = "registry.k8s.io/kueue/kueue:v0.19.2"
	ImageAppWrapper = "quay.io/ibm/appwrapper:v1.2.3"
	ImageLWS        = "registry.k8s.io/lws/lws:v0.10.0"

	// ImagePyTorch and ImageMPI are those of the runtimes torch-distributed and mpi-distributed. Here
	// both hold PyTorch for CPUs, Open MPI 5, mpi4py and sshd. They require NeedFrameworks.
	ImagePyTorch = "docker.io/pytorch/pytorch:2.15.0-cuda13.4-cudnn9-runtime"
	ImageMPI     = "ghcr.io/kubeflow/trainer/deepspeed-runtime:v2.4.0"

	imagePause = "sandbox.test/pause:1"
)

const (
	// CrashLine is the last line that ImageCrashing's /manager prints.
	CrashLine = "fatal: this manager always crashes"
	// ImageService is the service that each rock's own layer starts.
	ImageService = "image-manager"
)

// alpineShell gives `sh -c` the nslookup of Alpine 3.10, which succeeds if any
// search domain has the name. A newer busybox fails unless all do, and its
// shell may prefer its own tools to those on PATH.
const alpineShell = `#!/bin/sh
[ "$1" = -c ] || exec /bin/sh "$@"
nslookup() { /bin/nslookup "$@" | grep -A1 '^Name:'; }
eval "$2"
`

func recipeFor(name string) (recipe, bool) {
	program := func(name string) file { return file{Path: "manager", Program: name} }
	crash := file{Path: "manager", Mode: 0o755, Content: "#!/bin/sh\necho starting\necho '" + CrashLine + "' >&2\nexit 1\n"}
	switch name {
	case ImagePyTorch, ImageMPI:
		return frameworksRecipe(), true
	case ImageStrictPebble:
		return refusing(rock(program(ProgramOperator), ProgramPebble125, "real/pebble", ""), "bin/pebble",
			"--identities=*", "cannot run daemon: cannot replace identities: identity must have at least one type"), true
	case ImageNoRateFlags:
		return refusing(rock(file{Path: "real/manager", Program: ProgramOperator}, ProgramPebble125, "bin/pebble", ""), "manager",
			"--kube-api-qps=*", "flag provided but not defined: -kube-api-qps"), true
	}
	r, ok := map[string]recipe{
		ImageDefault:     rock(program(ProgramOperator), ProgramPebble125, "bin/pebble", ""),
		ImageRock:        rock(program(ProgramOperator), ProgramPebble, "usr/bin/pebble", "584792"),
		ImageOldPebble:   rock(program(ProgramOperator), ProgramPebbleNoHTTPS, "bin/pebble", ""),
		ImageCrashing:    rock(crash, ProgramPebble, "usr/bin/pebble", "584792"),
		ImageTrainerRock: rock(program(ProgramTrainer), ProgramPebble, "usr/bin/pebble", "584792"),
		ImageDistroless:  distroless(program(ProgramOperator)),
		ImageTrainer:     distroless(program(ProgramTrainer)),
		ImageJobSet:      distroless(program(ProgramJobSet)),
		ImageKueue:       distroless(program(ProgramKueue)),
		ImageAppWrapper:  distroless(program(ProgramAppWrapper)),
		ImageLWS:         distroless(program(ProgramLWS)),
		ImageBusybox:     {Shell: true, Cmd: []string{"sh"}, LibrariesOf: "kubectl"},
		ImageAlpine:      {Shell: true, Cmd: []string{"sh"}, Layers: [][]file{{{Path: "usr/bin/sh", Mode: 0o755, Content: alpineShell}}}},
		ImageKubectl:     {Shell: true, Cmd: []string{"cp", "/bin/kubectl", "/opt/kube/kubectl"}, Layers: [][]file{{{Path: "bin/kubectl", Program: "kubectl"}}}},
		ImageUnit:        {Shell: true, Cmd: []string{"sh"}, Layers: [][]file{{{Path: unitPrograms + "/", Mode: 0o755}}}},
		imagePause:       {Shell: true, Entrypoint: []string{"/bin/sleep", "2147483647"}},
	}[name]
	return r, ok
}

// refusing imitates an older program: a script at its path fails on one flag, and otherwise runs the one in /real.
func refusing(r recipe, at, flag, message string) recipe {
	script := fmt.Sprintf("#!/bin/sh\nfor word; do case $word in %s) echo '%s' >&2; exit 1;; esac; done\nexec /real/%s \"$@\"\n", flag, message, path.Base(at))
	r.Layers = append(r.Layers, []file{{Path: at, Mode: 0o755, Content: script}})
	return r
}

func distroless(manager file) recipe {
	return recipe{Layers: [][]file{{manager}}, Entrypoint: []string{"/manager"}, User: "65532:65532"}
}

func rock(manager file, pebble, pebblePath, user string) recipe {
	const layer = "services:\n  " + ImageService + ":\n    override: replace\n    command: /manager\n    startup: enabled\n"
	return recipe{
		Shell: true, User: user, Entrypoint: []string{"/" + pebblePath, "enter"},
		Layers: [][]file{{manager}, {
			{Path: pebblePath, Program: pebble},
			{Path: "var/lib/pebble/default/", Mode: 0o777},
			{Path: "var/lib/pebble/default/layers/001-rockcraft-manager.yaml", Mode: 0o644, Content: layer},
		}},
	}
}

// LoadImage makes the named images available to the kubelet, unless they are.
func (c *Cluster) LoadImage(ctx context.Context, names ...string) error {
	c.imagesMu.Lock()
	defer c.imagesMu.Unlock()
	for _, name := range names {
		if c.loaded[name] || c.NoKubelet {
			continue
		}
		r, ok := recipeFor(name)
		if !ok {
			return fmt.Errorf("cannot load the image %s: name one of the Image constants, or use TagImage", name)
		}
		archive, err := c.assemble(ctx, name, r)
		if err != nil {
			return fmt.Errorf("cannot assemble the image %s: %w", name, err)
		}
		if _, err := c.ctr(ctx, "import", archive); err != nil {
			return err
		}
		if err := c.mountTree(r.Tree); err != nil {
			return err
		}
		c.loaded[name] = true
	}
	return nil
}

// TagImage loads an image and gives it another name, which must be fully
// qualified, as in "docker.io/library/name:tag".
func (c *Cluster) TagImage(ctx context.Context, existing, newName string) error {
	if err := c.LoadImage(ctx, existing); err != nil {
		return err
	}
	c.imagesMu.Lock()
	defer c.imagesMu.Unlock()
	if _, err := c.ctr(ctx, "tag", "--force", existing, newName); err != nil {
		return err
	}
	c.loaded[newName] = true
	return nil
}

var digestPattern = regexp.MustCompile(`sha256:[0-9a-f]{64}`)

// ImageDigest loads a tagged image and returns a repository@sha256: reference
// that the kubelet can run.
func (c *Cluster) ImageDigest(ctx context.Context, name string) (string, error) {
	if err := c.LoadImage(ctx, name); err != nil {
		return "", err
	}
	listing, err := c.ctr(ctx, "list", "name=="+name)
	if err != nil {
		return "", err
	}
	digest, tag := digestPattern.FindString(listing), strings.LastIndex(name, ":")
	if digest == "" || tag < 0 {
		return "", fmt.Errorf("cannot find the digest of %s in %q", name, listing)
	}
	reference := name[:tag] + "@" + digest
	return reference, c.TagImage(ctx, name, reference)
}

func (c *Cluster) ctr(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, c.Programs["ctr"], append([]string{"-a", containerdSocket, "-n", "k8s.io", "images"}, args...)...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("cannot run %s: %w: %s", cmd, err, out)
	}
	return string(out), nil
}
