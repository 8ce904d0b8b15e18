package pack

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const licensesFile = "THIRD-PARTY-LICENSES"

var licenseName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([.-]|$)`)

// licenses returns the licence files of every module that is linked into the charm.
func licenses(ctx context.Context, root, arch string) ([]byte, error) {
	format := "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{end}}"
	list, err := output(ctx, root, target(arch), "go", "list", "-deps", "-f", format, "./charm", "./manager")
	if err != nil {
		return nil, err
	}
	text := []byte("The programs dispatch and training-manager have these modules linked in. Go's standard library has the licence of golang.org/x/sys.\n")
	for _, line := range slices.Compact(slices.Sorted(strings.SplitSeq(list, "\n"))) {
		module, dir, _ := strings.Cut(line, "\t")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.IsDir() || !licenseName.MatchString(e.Name()) })
		if len(entries) == 0 {
			return nil, fmt.Errorf("cannot find the licence of %s", module)
		}
		for _, entry := range entries {
			content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			text = fmt.Appendf(text, "\n==== %s: %s ====\n\n%s", module, entry.Name(), content)
		}
	}
	return text, nil
}
