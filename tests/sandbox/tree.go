package sandbox

import (
	"context"
	"fmt"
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
	markers, _ := filepath.Glob(filepath.Join(snapshots, "*", "fs", treeMarker(name)))
	if len(markers) != 1 {
		return fmt.Errorf("cannot mount %s: %d layers in %s stand for it", name, len(markers), snapshots)
	}
	if err := bind(c.Programs[name], filepath.Dir(markers[0])); err != nil {
		return err
	}
	c.loaded[treeMarker(name)] = true
	return nil
}
