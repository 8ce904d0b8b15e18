package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
)

// The releases that first stored each format.
const (
	FirstFormat  = "4b41702"
	SecondFormat = "8d715ae"
	ThirdFormat  = "a227a73"
)

// releases packs them outside the sandbox, since their modules may have to be fetched. It leaves out those that the clone lacks.
func (in *installer) releases(ctx context.Context) error {
	in.Releases = map[string]string{}
	for _, commit := range []string{FirstFormat, SecondFormat, ThirdFormat} {
		if run(ctx, in.RepoRoot, nil, "git", "cat-file", "-e", commit+"^{commit}") != nil {
			continue
		}
		const archive = "training-operator.charm"
		dir, err := in.once("releases/"+commit+"_"+runtime.GOARCH, "packing the charm as it was at "+commit, func(dir string) error {
			source := filepath.Join(dir, "source")
			defer func() { _ = os.RemoveAll(source) }()
			const script = `mkdir -p "$2"; git archive "$1" | tar -xC "$2"; cd "$2"; go run ./internal/cmd/pack -arch "$3" -o "$4"`
			return run(ctx, in.RepoRoot, nil, "sh", "-ec", script, "sh", commit, source, runtime.GOARCH, filepath.Join(dir, archive))
		})
		if err != nil {
			return err
		}
		in.Releases[commit] = filepath.Join(dir, archive)
	}
	return nil
}
