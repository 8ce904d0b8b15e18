package pack

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"example.com/training-operator/internal/upstream"
)

// partSize is below the 1 MiB that a ConfigMap holds.
const partSize = 1_000_000

// addManager builds the manager. It names no commit, so a refresh that leaves its code alone replaces no pod.
func (f Files) addManager(ctx context.Context, root, arch string) error {
	program, err := compile(ctx, root, arch, "./manager", "")
	if err != nil {
		return err
	}
	return f.AddManager(program)
}

// AddManager packs a program as the manager's, and notes it in the index.
func (f Files) AddManager(program []byte) error {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_, err := zipper.Write(program)
	var index upstream.Index
	if err = errors.Join(err, zipper.Close(), json.Unmarshal(f[upstream.IndexFile], &index)); err != nil {
		return fmt.Errorf("cannot pack the manager: %w", err)
	}
	index.Manager = upstream.Program{SHA256: fmt.Sprintf("%x", sha256.Sum256(program))}
	for part := range slices.Chunk(packed.Bytes(), partSize) {
		f[upstream.PartFile(index.Manager.Parts)] = part
		index.Manager.Parts++
	}
	f[upstream.IndexFile], err = json.Marshal(index)
	return err
}
