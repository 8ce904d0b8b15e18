package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// Importing a gigabyte would cost each cluster seconds, and twice that much
// memory. So a recipe's Tree is imported as a layer that holds only a marker,
// and the directory in the cache is then mounted over containerd's copy of it.

const snapshots = "/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots"

func treeMarker(name string) string { return ".tree-" + name }

// treeLayers returns the layer that stands for a tree, and one with the C library for its programs.
func (c *Cluster) treeLayers(ctx context.Context, name string) ([][]file, error) {
	tree, err := c.Program(name)
	if err != nil {
		return nil, err
	}
	glibc, err := glibcLayer(ctx, tree)
	return [][]file{{{Path: treeMarker(name), Mode: 0o644}}, glibc}, err
}

// mountTree makes an imported layer show its tree. Containers write to a layer of their own, never to the cache.
func (c *Cluster) mountTree(name string) error {
	if name == "" || c.loaded[treeMarker(name)] {
		return nil
	}
	marker, err := findInLayers(treeMarker(name))
	if err != nil {
		return fmt.Errorf("cannot mount %s: %w", name, err)
	}
	if err := bind(c.Programs[name], filepath.Dir(marker)); err != nil {
		return err
	}
	c.loaded[treeMarker(name)] = true
	return nil
}

// findInLayers returns where the one imported layer that has a path keeps it.
func findInLayers(path string) (string, error) {
	found, _ := filepath.Glob(filepath.Join(snapshots, "*", "fs", path))
	if len(found) != 1 {
		return "", fmt.Errorf("%d layers in %s have %s", len(found), snapshots, path)
	}
	return found[0], nil
}

// unitPrograms is an empty directory of ImageUnit.
const unitPrograms = "opt/sandbox"

// AddToUnitImage puts a program into ImageUnit, for containers that start later, and returns its path there.
func (c *Cluster) AddToUnitImage(name string, program []byte) (string, error) {
	dir, err := findInLayers(unitPrograms)
	if err != nil {
		return "", err
	}
	return filepath.Join("/", unitPrograms, name), os.WriteFile(filepath.Join(dir, name), program, 0o755)
}
