package upstream

import (
	"encoding/json"
	"fmt"
	"io/fs"
)

// IndexFile is where a packed charm lists its CRDs and runtimes.
const IndexFile = "upstream/index.json"

// A CRD is a packed CustomResourceDefinition.
type CRD struct {
	Name string `json:"name"`
	// Module is the path of the module that it comes from.
	Module   string   `json:"module"`
	Digest   string   `json:"digest"`
	Versions []string `json:"versions"`
	// Outline is the CRD without its schemas: enough to check for drift
	// without reading the file.
	Outline json.RawMessage `json:"outline"`
}

// File is the CRD's path in the packed charm.
func (c CRD) File() string { return "upstream/crds/" + c.Name + ".json" }

// RuntimeFile is a ClusterTrainingRuntime's path in the packed charm.
func RuntimeFile(name string) string { return "upstream/runtimes/" + name + ".json" }

// An Index lists what was packed.
type Index struct {
	CRDs     []CRD    `json:"crds"`
	Runtimes []string `json:"runtimes"`
}

// A Catalog is an index together with the files that it names.
type Catalog struct {
	Index
	Files fs.FS
}

// Open reads the index of the charm unpacked in files.
func Open(files fs.FS) (*Catalog, error) {
	data, err := fs.ReadFile(files, IndexFile)
	if err != nil {
		return nil, fmt.Errorf("cannot read the charm's CRD index (pack it with `make charm`): %w", err)
	}
	catalog := &Catalog{Files: files}
	if err := json.Unmarshal(data, &catalog.Index); err != nil {
		return nil, fmt.Errorf("cannot parse %s: %w", IndexFile, err)
	}
	return catalog, nil
}
