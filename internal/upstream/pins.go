// Package upstream pins the projects that the charm deploys, and reads the
// CRDs and runtimes that `make charm` takes from them.
package upstream

// A Module is a Go module at an exact version.
type Module struct {
	Path    string
	Version string
	// Sum is the go.sum hash of the module's content.
	Sum string
	// Main is the import path of the controller's program.
	Main string
	// Toolchain builds Main when the charm's own Go is too old for it.
	Toolchain string
}

// The workloads. They stay out of go.mod, so that their dependencies do not
// constrain the charm's.
var (
	Operator = Module{
		Path:    "github.com/kubeflow/training-operator",
		Version: "v1.9.3",
		Sum:     "h1:aaSHqskOtCY8Dn8sVd+l9p5XAczW6O0nYMPjVLAw/lc=",
		Main:    "github.com/kubeflow/training-operator/cmd/training-operator.v1",
	}
	Trainer = Module{
		Path:      "github.com/kubeflow/trainer/v2",
		Version:   "v2.4.0",
		Sum:       "h1:QL+9BMNcyXHbdB0HzZHsD3Eb8uEwmQHg0OffAnJVa8E=",
		Main:      "github.com/kubeflow/trainer/v2/cmd/trainer-controller-manager",
		Toolchain: "go1.27.3",
	}
	JobSet = Module{
		Path:      "sigs.k8s.io/jobset",
		Version:   "v0.13.0",
		Sum:       "h1:/owgnrzDStY7gd0ZeUF2AkwF9t2pyAujG2x47l9gAeA=",
		Main:      "sigs.k8s.io/jobset",
		Toolchain: "go1.27.3",
	}
)
