package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// DefaultKubernetesVersion is booted unless KUBERNETES_VERSION names another.
const DefaultKubernetesVersion = "1.34.3"

// A Need changes what Setup prepares.
type Need int

const (
	// NeedTrainer builds Trainer v2 and JobSet, which takes minutes the first time.
	NeedTrainer Need = iota + 1
	// NeedQueues builds Kueue, AppWrapper and LeaderWorkerSet, likewise.
	NeedQueues
	// NeedPrometheus fetches the programs prometheus and promtool.
	NeedPrometheus
	// NeedFrameworks fetches PyTorch and Open MPI, for ImagePyTorch and ImageMPI.
	NeedFrameworks
	// NeedNodes builds KWOK, for AddNodes, and runs the node lifecycle controller.
	NeedNodes
	// NeedReleases packs the earlier releases, for tests of a refresh.
	NeedReleases
	// NeedWorkloadAPI turns on workload-aware scheduling, from Kubernetes 1.37 on.
	NeedWorkloadAPI
	// WithoutKubelet boots no real node. With NeedNodes, pods still run on simulated ones, and all their addresses are the sandbox's own.
	WithoutKubelet
	// WithoutCharm skips packing, for tests that do not deploy the charm.
	WithoutCharm
	// OnlyCluster is for one that has the machine's memory to itself, as a benchmark's does.
	OnlyCluster
)

// An UnsupportedError says why this machine cannot host the node.
type UnsupportedError struct {
	// Missing names each thing that is missing and how to get it.
	Missing []string
}

func (e *UnsupportedError) Error() string {
	return "cannot host a Kubernetes node on this machine; it needs " + strings.Join(e.Missing, "; and ")
}

func unsupported(format string, args ...any) error {
	return &UnsupportedError{Missing: []string{fmt.Sprintf(format, args...)}}
}

// InCI reports whether an UnsupportedError should fail rather than skip.
func InCI() bool { return os.Getenv("CI") != "" }

// An Installation says where Setup found or put everything.
type Installation struct {
	RepoRoot string
	CacheDir string
	// Charm is the packed charm; it is empty under WithoutCharm.
	Charm string
	// Minor is the minor version of Kubernetes, such as 34.
	Minor int
	// Programs maps a program's name to its path.
	Programs map[string]string
	// Releases maps a commit to its packed charm.
	Releases      map[string]string
	NoKubelet     bool
	IsOnlyCluster bool
	// HasWorkloadAPI is set if NeedWorkloadAPI could be met.
	HasWorkloadAPI bool
}

type installer struct {
	Installation
	progress io.Writer
}

// Setup fetches, builds and packs whatever is not in the cache yet. It is the
// only step that uses the network. Concurrent calls take turns.
func Setup(ctx context.Context, progress io.Writer, needs ...Need) (*Installation, error) {
	if err := checkHost(); err != nil {
		return nil, err
	}
	in, err := newInstaller(progress)
	if err != nil {
		return nil, err
	}
	lock, err := in.lock()
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()

	// Report everything that the machine lacks at once, before the slow builds.
	var missing []string
	for _, step := range []func(context.Context, []Need) error{in.kubernetes, in.coreDNS, in.debianPrograms, in.netfilter, in.frameworks} {
		var lack *UnsupportedError
		if err := step(ctx, needs); errors.As(err, &lack) {
			missing = append(missing, lack.Missing...)
		} else if err != nil {
			return nil, err
		}
	}
	if len(missing) > 0 {
		return nil, &UnsupportedError{Missing: missing}
	}
	if err := in.goPrograms(ctx, needs); err != nil {
		return nil, err
	}
	if err := in.hookTool(ctx); err != nil {
		return nil, err
	}
	if slices.Contains(needs, NeedReleases) {
		if err := in.releases(ctx); err != nil {
			return nil, err
		}
	}
	in.NoKubelet = slices.Contains(needs, WithoutKubelet)
	in.IsOnlyCluster = slices.Contains(needs, OnlyCluster)
	in.HasWorkloadAPI = slices.Contains(needs, NeedWorkloadAPI) && in.Minor >= 37
	if !slices.Contains(needs, WithoutCharm) {
		if err := in.pack(ctx); err != nil {
			return nil, err
		}
	}
	return &in.Installation, nil
}

func newInstaller(progress io.Writer) (*installer, error) {
	root, err := repoRoot()
	if err != nil {
		return nil, err
	}
	cache := os.Getenv("SANDBOX_CACHE")
	if cache == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("cannot choose a cache directory, set SANDBOX_CACHE: %w", err)
		}
		cache = filepath.Join(user, "training-operator")
	}
	if cache, err = filepath.Abs(cache); err != nil {
		return nil, fmt.Errorf("cannot resolve SANDBOX_CACHE: %w", err)
	}
	for _, dir := range []string{root, cache} {
		for _, private := range privateDirs {
			if strings.HasPrefix(dir, private+"/") {
				return nil, unsupported("the checkout and SANDBOX_CACHE outside %s, which the node hides (move %s)", private, dir)
			}
		}
	}
	in := &installer{Installation{RepoRoot: root, CacheDir: cache, Programs: map[string]string{}}, progress}
	if err := os.MkdirAll(in.checkoutDir(), 0o755); err != nil {
		return nil, fmt.Errorf("cannot create the cache, set SANDBOX_CACHE to a writable directory: %w", err)
	}
	return in, nil
}

func repoRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", fmt.Errorf("cannot find the checkout: %w", err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "go.mod")) {
			return dir, nil
		}
	}
	return "", errors.New("cannot find go.mod: run this from inside the checkout")
}

// checkoutDir keeps the build products of different checkouts apart.
func (in *installer) checkoutDir() string {
	return filepath.Join(in.CacheDir, "checkouts", fmt.Sprintf("%.6x", sha256.Sum256([]byte(in.RepoRoot))))
}

func (in *installer) lock() (io.Closer, error) {
	f, err := os.OpenFile(filepath.Join(in.CacheDir, "lock"), os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, fmt.Errorf("cannot lock the cache: %w", err)
	}
	if syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		return f, nil
	}
	in.say("waiting for another set-up to finish")
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock the cache: %w", err), f.Close())
	}
	return f, nil
}

func (in *installer) say(format string, args ...any) {
	_, _ = fmt.Fprintf(in.progress, "sandbox: "+format+"\n", args...)
}

// once fills a cache directory unless an earlier call completed it.
func (in *installer) once(name, doing string, fill func(dir string) error) (string, error) {
	dir := filepath.Join(in.CacheDir, name)
	done := filepath.Join(dir, ".complete")
	if exists(done) {
		return dir, nil
	}
	in.say("%s", doing)
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(filepath.Dir(dir), 0o755)); err != nil {
		return "", fmt.Errorf("cannot prepare %s: %w", dir, err)
	}
	if err := fill(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(done, nil, 0o644)
}

func (in *installer) hookTool(ctx context.Context) error {
	path := filepath.Join(in.checkoutDir(), ProgramHookTool)
	in.Programs[ProgramHookTool] = path
	return run(ctx, in.RepoRoot, []string{"CGO_ENABLED=0"},
		"go", "build", "-trimpath", "-buildvcs=false", "-o", path, "./tests/standin/hooktool")
}

func (in *installer) pack(ctx context.Context) error {
	given := os.Getenv("SANDBOX_CHARM")
	in.Charm = cmp.Or(given, filepath.Join(in.checkoutDir(), "training-operator.charm"))
	if !filepath.IsAbs(in.Charm) {
		// Tests run in their package's directory, make in the root.
		in.Charm = filepath.Join(in.RepoRoot, in.Charm)
	}
	if given != "" {
		if !exists(in.Charm) {
			return fmt.Errorf("cannot find %s: correct or unset SANDBOX_CHARM", in.Charm)
		}
		return nil
	}
	in.say("packing the charm")
	// A sandbox that is just booting must never read half an archive.
	next := filepath.Join(in.checkoutDir(), "next.charm")
	if err := run(ctx, in.RepoRoot, nil, "go", "run", "./internal/cmd/pack", "-arch", runtime.GOARCH, "-o", next); err != nil {
		return err
	}
	return os.Rename(next, in.Charm)
}

func run(ctx context.Context, dir string, env []string, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot run %s: %w\n%s", cmd, err, lastLines(out, 30))
	}
	return nil
}

func lastLines(text []byte, n int) []byte {
	lines := bytes.Split(bytes.TrimSpace(text), []byte("\n"))
	return bytes.Join(lines[max(0, len(lines)-n):], []byte("\n"))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
