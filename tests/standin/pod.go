package standin

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/juju/charm/v12"
)

const (
	charmUser       = 170
	stopGracePeriod = 30 * time.Second
	accountDir      = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// An archive is a packed charm and the directory it is unpacked in.
type archive struct {
	*charm.CharmArchive
	dir string
}

// bases lists Ubuntu releases, of which CheckMeta has found at least one.
func (a *archive) bases() []string {
	var releases []string
	for _, base := range a.Manifest().Bases {
		releases = append(releases, base.Channel.Track)
	}
	return releases
}

func (a *archive) supports(base string) error {
	if slices.Contains(a.bases(), base) {
		return nil
	}
	return fmt.Errorf(`base "ubuntu@%s" not supported by charm, the charm supported bases are: ubuntu@%s`, base, strings.Join(a.bases(), ", ubuntu@"))
}

func (c *Controller) unpack(path string) (*archive, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the charm: %w", err)
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(content))
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, ok := c.charms[digest]; ok {
		return known, nil
	}
	// By its path, so that the archive does not keep its 24 MB in memory.
	packed, err := charm.ReadCharmArchive(path)
	if err == nil {
		err = charm.CheckMeta(packed)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the charm %s: %w", path, err)
	}
	if len(packed.Meta().Peers) > 0 {
		return nil, fmt.Errorf("cannot run the charm %s: the stand-in has no peer relations", path)
	}
	// Beside the controller's own directory, so that later controllers find it.
	a := &archive{packed, filepath.Join(filepath.Dir(c.dir), "charm-"+digest)}
	if err := a.expand(filepath.Join(c.dir, digest)); err != nil {
		return nil, fmt.Errorf("cannot unpack the charm %s: %w", path, err)
	}
	c.charms[digest] = a
	return a, nil
}

// expand fills the archive's directory by way of another, unless that is done.
func (a *archive) expand(scratch string) error {
	if _, err := os.Stat(a.dir); err == nil {
		return nil
	}
	if err := writeExecutable(func() error { return a.ExpandTo(scratch) }); err != nil {
		return err
	}
	if err := os.Rename(scratch, a.dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// writeExecutable holds off forks, whose children would inherit the open file
// and make running it fail with "text file busy".
func writeExecutable(write func() error) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return write()
}

func (u *Unit) tag() string      { return "unit-" + strings.ReplaceAll(u.Name, "/", "-") }
func (u *Unit) charmDir() string { return "/var/lib/juju/agents/" + u.tag() + "/charm" }
func (u *Unit) toolsDir() string { return "/var/lib/juju/tools/" + u.tag() }

// buildPod lays out a fresh root directory with the given charm.
func (u *Unit) buildPod(packed *archive) error {
	model := u.app.Model
	if model.controller.InProcess != nil {
		u.charm = packed
		return os.MkdirAll(u.Root, 0o755)
	}
	err := errors.Join(u.killPod(), os.RemoveAll(u.Root))
	for _, dir := range []string{"/tmp", "/dev", accountDir, u.toolsDir(), u.charmDir()} {
		err = errors.Join(err, os.MkdirAll(u.Root+dir, 0o755))
	}
	const nullDevice = 1<<8 | 3
	err = errors.Join(err,
		os.Chmod(u.Root+"/tmp", 0o777|fs.ModeSticky),
		syscall.Mknod(u.Root+"/dev/null", syscall.S_IFCHR, nullDevice),
		os.Chmod(u.Root+"/dev/null", 0o666),
		os.WriteFile(u.Root+accountDir+"/token", []byte(u.app.token), 0o644),
		os.WriteFile(u.Root+accountDir+"/ca.crt", model.controller.config.CAData, 0o644),
		os.WriteFile(u.Root+accountDir+"/namespace", []byte(model.Name), 0o644),
		linkTree(packed.dir, u.Root+u.charmDir()),
	)
	for _, name := range toolNames() {
		err = errors.Join(err, os.Link(model.controller.hookTool(), filepath.Join(u.Root, u.toolsDir(), name)))
	}
	if model.options.JujuExec {
		err = errors.Join(err, u.installJujuExec())
	}
	if err != nil {
		return fmt.Errorf("cannot build the pod of %s, which takes root: %w", u.Name, err)
	}
	u.charm = packed
	return nil
}

// linkTree gives the charm its directories. The files stay root's, because
// every pod shares them.
func linkTree(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := to + strings.TrimPrefix(path, from)
		if entry.IsDir() {
			return errors.Join(os.MkdirAll(target, 0o755), os.Chown(target, charmUser, charmUser))
		}
		return os.Link(path, target)
	})
}

// environment is all that the charm process gets.
func (h *hookContext) environment(id string) ([]string, error) {
	u, e, model := h.unit, h.event, h.unit.app.Model
	api, err := url.Parse(model.controller.config.Host)
	if err != nil {
		return nil, err
	}
	env := []string{
		"PATH=" + u.toolsDir() + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"JUJU_UNIT_NAME=" + u.Name, "JUJU_MODEL_NAME=" + model.Name, "JUJU_MODEL_UUID=" + model.UUID,
		"JUJU_VERSION=" + jujuVersion, "JUJU_CHARM_DIR=" + u.charmDir(), "JUJU_CONTEXT_ID=" + id,
		"JUJU_AGENT_SOCKET_NETWORK=unix", "JUJU_AGENT_SOCKET_ADDRESS=" + model.controller.socket.Addr().String(),
		"JUJU_CHARM_HTTP_PROXY=", "JUJU_CHARM_HTTPS_PROXY=", "JUJU_CHARM_FTP_PROXY=", "JUJU_CHARM_NO_PROXY=",
		"KUBERNETES_SERVICE_HOST=" + api.Hostname(), "KUBERNETES_SERVICE_PORT=" + api.Port(),
	}
	switch {
	case e.name == JujuExec:
		env = append(env, h.assignments...)
	case h.action == nil:
		env = append(env, "JUJU_DISPATCH_PATH=hooks/"+e.name, "JUJU_HOOK_NAME="+e.name)
	default:
		env = append(env, "JUJU_DISPATCH_PATH=actions/"+e.name, "JUJU_HOOK_NAME=",
			"JUJU_ACTION_NAME="+e.name, "JUJU_ACTION_UUID="+id, "JUJU_ACTION_TAG=action-"+id)
	}
	if r := e.relation; r != nil {
		env = append(env, "JUJU_RELATION="+r.Endpoint, "JUJU_RELATION_ID="+r.ID,
			"JUJU_REMOTE_APP="+r.RemoteApp, "JUJU_REMOTE_UNIT="+e.remoteUnit)
	}
	if e.kind == departed {
		env = append(env, "JUJU_DEPARTING_UNIT="+e.departingUnit)
	}
	if kubeconfig := u.app.currentFaults().kubeconfig; kubeconfig != "" {
		if err := os.WriteFile(u.Root+"/kubeconfig", []byte(kubeconfig), 0o644); err != nil {
			return nil, err
		}
		env = append(env, "KUBECONFIG=/kubeconfig")
	}
	return append(env, model.options.Env...), nil
}
