package harness

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pack"
	"example.com/training-operator/internal/upstream"
)

// CharmFiles returns the content of the packed charm.
func (w *World) CharmFiles() pack.Files {
	w.T.Helper()
	archive := Must(zip.OpenReader(w.Charm))
	files := pack.Files{}
	for _, file := range archive.File {
		files[file.Name] = Must(fs.ReadFile(archive, file.Name))
	}
	require.NoError(w.T, archive.Close())
	return files
}

// CRDs returns the packed CRDs whose names end in suffix, as JSON documents.
func (w *World) CRDs(suffix string) map[string]string {
	crds := map[string]string{}
	for path, data := range w.CharmFiles() {
		name := strings.TrimSuffix(filepath.Base(path), ".json")
		if path == (upstream.CRD{Name: name}).File() && strings.HasSuffix(name, suffix) {
			crds[name] = string(data)
		}
	}
	return crds
}

// Revision packs another revision of the charm, in which each CRD's JSON has
// been through edit, and returns its path.
func (w *World) Revision(edit func(crd *upstream.CRD, manifest string) string) string {
	w.T.Helper()
	files, changed := w.CharmFiles(), pack.Files{}
	var index upstream.Index
	require.NoError(w.T, json.Unmarshal(files[upstream.IndexFile], &index))
	for i := range index.CRDs {
		crd := &index.CRDs[i]
		before := string(files[crd.File()])
		if after := edit(crd, before); after != before {
			changed[crd.File()], crd.Digest = []byte(after), Unique("edited")
		}
	}
	changed[upstream.IndexFile] = Must(json.Marshal(index))
	return w.repack(changed)
}

// repack returns the path of a charm in which some files are changed.
func (w *World) repack(changed pack.Files) string {
	w.T.Helper()
	// The other files are copied as they are, as it takes seconds to compress the program.
	old, file := Must(zip.OpenReader(w.Charm)), Must(os.Create(filepath.Join(w.WorkDir, Unique("revision")+".charm")))
	archive := zip.NewWriter(file)
	for _, member := range old.File {
		if content, ok := changed[member.Name]; ok {
			header := &zip.FileHeader{Name: member.Name}
			header.SetMode(member.Mode())
			Must(Must(archive.CreateHeader(header)).Write(content))
		} else {
			require.NoError(w.T, archive.Copy(member))
		}
	}
	require.NoError(w.T, errors.Join(archive.Close(), file.Close(), old.Close()))
	return file.Name()
}

// WithOtherManager packs another revision of the charm, whose manager has a byte more at its end, and returns its path.
func (w *World) WithOtherManager() string {
	w.T.Helper()
	files := w.CharmFiles()
	path := filepath.Join(w.WorkDir, Unique("revision")+".charm")
	require.NoError(w.T, errors.Join(files.AddManager(append(managerIn(files), 0)), files.WriteArchive(path)))
	return path
}

// managerIn returns a charm's program of the manager.
func managerIn(files pack.Files) []byte {
	var packed []byte
	for i := 0; files[upstream.PartFile(i)] != nil; i++ {
		packed = append(packed, files[upstream.PartFile(i)]...)
	}
	return Must(io.ReadAll(Must(gzip.NewReader(bytes.NewReader(packed)))))
}

// LooseCRD returns another project's CRD, which takes any content.
func LooseCRD(group, version, kind, plural string) string {
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[4]s.%[1]s
  annotations: {api-approved.kubernetes.io: "unapproved, for tests"}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[4]s}
  versions:
    - name: %[2]s
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, group, version, kind, plural)
}

// PutCRD installs a LooseCRD and waits until it is served.
func (w *World) PutCRD(group, version, kind, plural string) {
	w.T.Helper()
	w.Put(LooseCRD(group, version, kind, plural))
	w.Until("the CRD is served", func() error {
		_, err := w.Client(kube.Kind{Group: group, Version: version, Resource: plural}, "").List(w.Ctx, metav1.ListOptions{})
		return err
	})
}
