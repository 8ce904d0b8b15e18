package sandbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// frameworkPackages take OpenBLAS, which is far smaller than MKL.
var frameworkPackages = []string{"python=3.12", "pytorch=2.13=cpu_generic*", "numpy", "openmpi=5", "mpi4py", "openssh", "bash"}

// ProgramFrameworks is no program, but the directory that holds them all under opt/conda.
const ProgramFrameworks = "frameworks"

const (
	condaPrefix = "/opt/conda"
	mpiUser     = 1000
)

func (in *installer) frameworks(ctx context.Context, needs []Need) error {
	if !slices.Contains(needs, NeedFrameworks) {
		return nil
	}
	name := fmt.Sprintf("frameworks-%.4x", sha256.Sum256(fmt.Append(nil, frameworkPackages)))
	dir, err := in.once(name, "fetching PyTorch and Open MPI", func(dir string) error {
		if lookPath("micromamba") == "" {
			return unsupported("micromamba, to fetch PyTorch and Open MPI")
		}
		return in.condaForge(ctx, dir+condaPrefix, append([]string{"--relocate-prefix", condaPrefix}, frameworkPackages...)...)
	})
	in.Programs[ProgramFrameworks] = dir
	return err
}

// These follow the contract of Kubeflow's MPI images: an sshd without root, with the job's key as its own.
const (
	sshConfig  = "Port 2222\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
	sshdConfig = "Port 2222\nHostKey /home/mpiuser/.ssh/id_rsa\nStrictModes no\nPidFile /tmp/sshd.pid\n"
)

func frameworksRecipe() recipe {
	layer := []file{
		{Path: "etc/passwd", Mode: 0o644, Content: passwd + fmt.Sprintf("mpiuser:x:%d:%[1]d::/home/mpiuser:/bin/bash\n", mpiUser)},
		{Path: "etc/group", Mode: 0o644, Content: groups + fmt.Sprintf("mpiuser:x:%d:\n", mpiUser)},
		{Path: "home/mpiuser/", Mode: 0o755, Owner: mpiUser},
		{Path: "home/mpiuser/.sshd_config", Mode: 0o644, Owner: mpiUser, Content: sshdConfig},
		{Path: condaPrefix[1:] + "/etc/ssh_config", Mode: 0o644, Content: sshConfig},
	}
	// Links, unlike a longer PATH, also serve commands that come through sshd.
	for _, path := range []string{
		"bin/bash", "usr/bin/python", "usr/bin/python3", "usr/bin/torchrun", "usr/bin/mpirun", "usr/bin/prted", "usr/bin/ssh", "usr/sbin/sshd",
	} {
		layer = append(layer, file{Path: path, Link: condaPrefix + "/bin/" + filepath.Base(path)})
	}
	return recipe{Shell: true, Tree: ProgramFrameworks, Layers: [][]file{layer}, Cmd: []string{"bash"}}
}

// glibcLayer returns this machine's C library, which conda-forge's programs expect of their system.
func glibcLayer(ctx context.Context, tree string) ([]file, error) {
	used, err := librariesOf(ctx, tree+condaPrefix+"/bin/bash")
	if err != nil {
		return nil, err
	}
	// The others are the tree's own.
	layer := slices.DeleteFunc(slices.Concat(used...), func(f file) bool {
		loader, _ := filepath.Match("ld-*", filepath.Base(f.Path))
		return !loader && filepath.Base(f.Path) != "libc.so.6"
	})
	libc := slices.IndexFunc(layer, func(f file) bool { return filepath.Base(f.Path) == "libc.so.6" })
	if libc < 0 {
		return nil, fmt.Errorf("cannot find the C library that the programs in %s use", tree)
	}
	dir := filepath.Dir(layer[libc].Path)
	for _, name := range []string{"libdl.so.2", "libm.so.6", "libpthread.so.0", "libresolv.so.2", "librt.so.1", "libutil.so.1"} {
		content, err := os.ReadFile(filepath.Join("/", dir, name))
		if err != nil {
			return nil, fmt.Errorf("cannot read the C library: %w", err)
		}
		layer = append(layer, file{Path: filepath.Join(dir, name), Mode: 0o755, Content: string(content)})
	}
	return layer, nil
}
