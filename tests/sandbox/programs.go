package sandbox

import (
	"cmp"
	"context"
	"debug/elf"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

func (in *installer) kubernetes(ctx context.Context, _ []Need) error {
	want, err := version.ParseSemantic(cmp.Or(os.Getenv("KUBERNETES_VERSION"), DefaultKubernetesVersion))
	if err != nil {
		return fmt.Errorf("cannot use KUBERNETES_VERSION, give a release such as %s: %w", DefaultKubernetesVersion, err)
	}
	in.Minor = int(want.Minor())
	var missing []string
	for _, name := range append([]string{"etcd"}, kubernetesPrograms...) {
		if found := lookPath(name); found != "" && suitsKubernetes(ctx, name, found, want) {
			in.Programs[name] = found
		} else {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	release := want.String()
	doing := "fetching Kubernetes " + release + " and etcd"
	if in.Minor > newestPackagedMinor {
		doing = "building Kubernetes " + release + " (once; this can take a quarter of an hour)"
	}
	dir, err := in.once("kubernetes-"+release, doing, func(dir string) error {
		if lookPath("micromamba") == "" {
			return unsupported("%s for Kubernetes %s (put them on PATH, or install micromamba to have them fetched)", strings.Join(missing, ", "), release)
		}
		if in.Minor <= newestPackagedMinor {
			return in.condaForge(ctx, dir, "kubernetes-server="+release, "kubernetes-client="+release, "etcd")
		}
		if err := in.condaForge(ctx, dir, "etcd"); err != nil {
			return err
		}
		return in.buildKubernetes(ctx, filepath.Join(dir, "bin"), want)
	})
	if err != nil {
		return err
	}
	for _, name := range missing {
		in.Programs[name] = filepath.Join(dir, "bin", name)
	}
	return nil
}

const coreDNSVersion = "1.8.4"

func (in *installer) coreDNS(ctx context.Context, _ []Need) error {
	if in.adopt([]string{"coredns"}, searchPath()) {
		return nil
	}
	dir, err := in.once("coredns-"+coreDNSVersion, "fetching CoreDNS "+coreDNSVersion, func(dir string) error {
		if lookPath("micromamba") == "" {
			return unsupported("coredns (put it on PATH, or install micromamba to have it fetched)")
		}
		return in.condaForge(ctx, dir, "coredns="+coreDNSVersion)
	})
	in.Programs["coredns"] = filepath.Join(dir, "bin", "coredns")
	return err
}

func (in *installer) condaForge(ctx context.Context, dir string, packages ...string) error {
	args := []string{"create", "-y", "-q", "-p", dir, "--override-channels", "-c", "conda-forge"}
	return run(ctx, in.CacheDir, nil, "micromamba", append(args, packages...)...)
}

var releasePattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

func suitsKubernetes(ctx context.Context, name, path string, want *version.Version) bool {
	args := []string{"--version"}
	if name == "kubectl" {
		args = []string{"version", "--client"}
	}
	out, err := exec.CommandContext(ctx, path, args...).Output()
	if err != nil {
		return false
	}
	got, err := version.ParseSemantic(string(releasePattern.Find(out)))
	switch {
	case err != nil:
		return false
	case name == "etcd":
		return got.AtLeast(version.MustParseSemantic("3.4.16"))
	case name == "kubectl":
		return got.Minor()+1 >= want.Minor() && got.Minor() <= want.Minor()+1
	}
	return got.EqualTo(want)
}

// debianPrograms unpacks packages into the cache instead of installing them,
// which would replace a developer's own containerd or Docker.
func (in *installer) debianPrograms(ctx context.Context, needs []Need) error {
	packages := map[string][]string{
		"containerd":                  {"containerd", "containerd-shim-runc-v2", "ctr"},
		"runc":                        {"runc"},
		"busybox-static":              {"busybox"},
		"containernetworking-plugins": cniPlugins,
	}
	if slices.Contains(needs, NeedPrometheus) {
		packages["prometheus"] = []string{"prometheus", "promtool"}
	}
	lack := &UnsupportedError{}
	for _, pkg := range slices.Sorted(maps.Keys(packages)) {
		names := packages[pkg]
		if in.adopt(names, hostDirs(pkg)) {
			continue
		}
		if lookPath("apt-get") == "" || lookPath("dpkg") == "" {
			lack.Missing = append(lack.Missing, fmt.Sprintf("%s (install your system's %s package; it is only fetched where apt-get exists)", strings.Join(names, ", "), pkg))
			continue
		}
		dir, err := in.once("debian/"+pkg, "fetching "+pkg, func(dir string) error { return unpackDeb(ctx, pkg, dir) })
		if err != nil {
			return err
		}
		if !in.adopt(names, []string{dir + "/bin", dir + "/usr/bin", dir + "/usr/sbin", dir + "/usr/lib/cni"}) {
			return fmt.Errorf("cannot find %s in the package %s: put them on PATH", strings.Join(names, ", "), pkg)
		}
	}
	if len(lack.Missing) > 0 {
		return lack
	}
	return nil
}

var cniPlugins = []string{"bridge", "host-local", "loopback"}

func hostDirs(pkg string) []string {
	if pkg == "containernetworking-plugins" {
		// Never PATH, where "bridge" is iproute2's.
		return []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}
	}
	return searchPath()
}

// adopt takes a package's programs from dirs only if all of them are there,
// so that their versions agree.
func (in *installer) adopt(names, dirs []string) bool {
	found := map[string]string{}
	for _, name := range names {
		found[name] = findIn(dirs, name)
		// busybox goes into images that have no C library.
		if found[name] == "" || name == "busybox" && !isStatic(found[name]) {
			return false
		}
	}
	maps.Copy(in.Programs, found)
	return true
}

func unpackDeb(ctx context.Context, pkg, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return fmt.Errorf("cannot unpack %s: %w", pkg, err)
	}
	if err := apt(ctx, dir, "download", pkg); err != nil {
		return err
	}
	debs, _ := filepath.Glob(filepath.Join(dir, "*.deb"))
	if len(debs) != 1 {
		return fmt.Errorf("cannot unpack %s: apt-get left %d archives in %s", pkg, len(debs), dir)
	}
	if err := run(ctx, dir, nil, "dpkg", "-x", debs[0], dir); err != nil {
		return err
	}
	return os.Remove(debs[0])
}

// netfilter installs kube-proxy's helpers for real, as they need shared libraries.
func (in *installer) netfilter(ctx context.Context, _ []Need) error {
	missing := slices.DeleteFunc([]string{"iptables", "conntrack"}, func(name string) bool { return lookPath(name) != "" })
	if len(missing) == 0 {
		return nil
	}
	if lookPath("apt-get") == "" {
		return unsupported("%s (install your system's package of that name)", strings.Join(missing, ", "))
	}
	in.say("installing %s", strings.Join(missing, " and "))
	return apt(ctx, in.CacheDir, append([]string{"install", "-y", "--no-install-recommends"}, missing...)...)
}

// apt refreshes the package lists only when they prove absent or stale.
func apt(ctx context.Context, dir string, args ...string) error {
	env := []string{"DEBIAN_FRONTEND=noninteractive"}
	if run(ctx, dir, env, "apt-get", args...) == nil {
		return nil
	}
	if err := run(ctx, dir, env, "apt-get", "update"); err != nil {
		return err
	}
	return run(ctx, dir, env, "apt-get", args...)
}

func searchPath() []string {
	return append(filepath.SplitList(os.Getenv("PATH")), "/usr/sbin", "/sbin")
}

func lookPath(name string) string { return findIn(searchPath(), name) }

func findIn(dirs []string, name string) string {
	for _, dir := range dirs {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(found) {
			return found
		}
	}
	return ""
}

func isStatic(path string) bool {
	loader, err := loaderOf(path)
	return err == nil && loader == ""
}

// loaderOf returns the dynamic loader that a program asks for, if any.
func loaderOf(path string) (string, error) {
	f, err := elf.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	for _, p := range f.Progs {
		if p.Type == elf.PT_INTERP {
			name, err := io.ReadAll(p.Open())
			return strings.TrimRight(string(name), "\x00"), err
		}
	}
	return "", nil
}
