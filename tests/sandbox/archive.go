package sandbox

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// A recipe describes an image.
type recipe struct {
	// Shell puts a layer with busybox and a few users under the others.
	Shell           bool
	Layers          [][]file
	Entrypoint, Cmd []string
	User            string
	// LibrariesOf names a program that pods bring along, and so need the libraries of.
	LibrariesOf string
	// Tree names a directory among the programs that is the lowest layer; see mountTree.
	Tree string
}

// A file is a program from the installation, a symbolic link, literal content,
// or a directory if its path ends in a slash.
type file struct {
	Path                   string
	Mode                   int64
	Owner                  int
	Program, Link, Content string
}

const (
	imagePath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	passwd    = "root:x:0:0::/root:/bin/sh\nubuntu:x:1001:1001::/:/bin/sh\n_daemon_:x:584792:584792::/var/lib/pebble/default:/bin/false\n"
	groups    = "root:x:0:\nubuntu:x:1001:\n_daemon_:x:584792:\n"
)

// assemble returns the path of the image's archive in the cache. Its name
// depends on the recipe and the programs, so a changed one is built anew.
func (c *Cluster) assemble(ctx context.Context, name string, r recipe) (string, error) {
	if r.Shell {
		base, err := c.shellLayer(ctx)
		if err != nil {
			return "", err
		}
		r.Layers = append([][]file{base}, r.Layers...)
	}
	if r.Tree != "" {
		lowest, err := c.treeLayers(ctx, r.Tree)
		if err != nil {
			return "", err
		}
		r.Layers = append(lowest, r.Layers...)
	}
	if r.LibrariesOf != "" {
		libraries, err := librariesOf(ctx, c.Programs[r.LibrariesOf])
		if err != nil {
			return "", err
		}
		r.Layers = append(r.Layers, libraries...)
	}
	key := fmt.Appendf(nil, "%s %+v", name, r)
	for _, layer := range r.Layers {
		for _, f := range layer {
			if f.Program == "" {
				continue
			}
			path, err := c.Program(f.Program)
			if err != nil {
				return "", err
			}
			info, err := os.Stat(path)
			if err != nil {
				return "", err
			}
			key = fmt.Append(key, path, info.Size(), info.ModTime().Unix())
		}
	}
	path := filepath.Join(c.CacheDir, "images", fmt.Sprintf("%.12x.tar", sha256.Sum256(key)))
	if exists(path) {
		return path, nil
	}
	archive, err := c.imageArchive(name, r)
	if err != nil {
		return "", err
	}
	return path, writeAtomically(path, archive)
}

func (c *Cluster) shellLayer(ctx context.Context) ([]file, error) {
	applets, err := exec.CommandContext(ctx, c.Programs["busybox"], "--list").Output()
	if err != nil {
		return nil, fmt.Errorf("cannot list busybox's tools: %w", err)
	}
	layer := []file{
		{Path: "bin/busybox", Program: "busybox"},
		{Path: "tmp/", Mode: 0o1777},
		{Path: "etc/passwd", Mode: 0o644, Content: passwd},
		{Path: "etc/group", Mode: 0o644, Content: groups},
	}
	for _, applet := range strings.Fields(string(applets)) {
		if applet != "busybox" {
			layer = append(layer, file{Path: "bin/" + applet, Link: "busybox"})
		}
	}
	return layer, nil
}

var libraryPattern = regexp.MustCompile(`(/\S+) \(0x`)

// librariesOf returns a layer with the loader and the libraries that a program
// uses on this machine, or no layer for a static one.
func librariesOf(ctx context.Context, program string) ([][]file, error) {
	loader, err := loaderOf(program)
	if loader == "" {
		return nil, err
	}
	listing, err := exec.CommandContext(ctx, "ldd", program).Output()
	if err != nil {
		return nil, fmt.Errorf("cannot list the libraries of %s: %w", program, err)
	}
	// ldd leaves the loader out if nothing else is needed.
	paths := []string{loader}
	for _, match := range libraryPattern.FindAllSubmatch(listing, -1) {
		paths = append(paths, string(match[1]))
	}
	slices.Sort(paths)
	var layer []file
	for _, path := range slices.Compact(paths) {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read a library of %s: %w", program, err)
		}
		layer = append(layer, file{Path: path[1:], Mode: 0o755, Content: string(content)})
	}
	return [][]file{layer}, nil
}

// imageArchive builds what `docker save` would. Layers stay uncompressed,
// which makes importing them several times quicker.
func (c *Cluster) imageArchive(name string, r recipe) ([]byte, error) {
	var members []file
	var paths, digests []string
	for i, layer := range r.Layers {
		content, err := c.tarOf(layer)
		if err != nil {
			return nil, err
		}
		paths = append(paths, fmt.Sprintf("layer%d.tar", i))
		digests = append(digests, fmt.Sprintf("sha256:%x", sha256.Sum256(content)))
		members = append(members, file{Path: paths[i], Content: string(content)})
	}
	for path, document := range map[string]any{
		"config.json": map[string]any{
			"os": "linux", "architecture": runtime.GOARCH,
			"config": map[string]any{"Entrypoint": r.Entrypoint, "Cmd": r.Cmd, "User": r.User, "Env": []string{imagePath}},
			"rootfs": map[string]any{"type": "layers", "diff_ids": digests},
		},
		"manifest.json": []map[string]any{{"Config": "config.json", "RepoTags": []string{name}, "Layers": paths}},
	} {
		content, err := json.Marshal(document)
		if err != nil {
			return nil, err
		}
		members = append(members, file{Path: path, Content: string(content)})
	}
	return c.tarOf(members)
}

func (c *Cluster) tarOf(files []file) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		header, content := &tar.Header{Name: f.Path, Mode: f.Mode, Uid: f.Owner, Gid: f.Owner}, []byte(f.Content)
		switch {
		case f.Link != "":
			header.Typeflag, header.Linkname = tar.TypeSymlink, f.Link
		case f.Program != "":
			var err error
			if content, err = os.ReadFile(c.Programs[f.Program]); err != nil {
				return nil, err
			}
			header.Mode = 0o755
		}
		header.Size = int64(len(content))
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}

// writeAtomically lets two sandboxes assemble the same image at once.
func writeAtomically(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), "partial-")
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return os.Rename(f.Name(), path)
}
