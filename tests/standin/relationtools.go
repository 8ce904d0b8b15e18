package standin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

const maxBagSize = 16 << 20

func (in invocation) relationID() string { return cmp.Or(in.flags["-r"], in.flags["--relation"]) }

func (h *hookContext) relation(in invocation) (*Relation, error) {
	r, err := h.findRelation(in)
	if err == nil && r.vanished {
		return nil, errors.New("permission denied")
	}
	return r, err
}

// findRelation resolves -r, of which Juju reads only the number.
func (h *hookContext) findRelation(in invocation) (*Relation, error) {
	id := in.relationID()
	if id == "" {
		if h.event.relation == nil {
			return nil, errors.New("no relation id specified")
		}
		return h.event.relation, nil
	}
	for r := range h.unit.known {
		if strings.HasSuffix(r.ID, ":"+id[strings.LastIndex(id, ":")+1:]) {
			return r, nil
		}
	}
	return nil, fmt.Errorf("invalid value %q for option -r: relation not found", id)
}

func (h *hookContext) relationIDs(in invocation) (any, error) {
	var endpoint string
	switch {
	case len(in.args) == 1:
		endpoint = in.args[0]
	case h.event.relation != nil:
		endpoint = h.event.relation.Endpoint
	default:
		return nil, errors.New("no endpoint name specified")
	}
	ids := []string{}
	for r := range h.unit.known {
		hidden := r == h.event.relation && h.event.kind == broken && !h.unit.app.Model.options.ListBrokenRelations
		if r.Endpoint == endpoint && !hidden {
			ids = append(ids, r.ID)
		}
	}
	slices.Sort(ids)
	return ids, nil
}

func (h *hookContext) relationList(in invocation) (any, error) {
	r, err := h.relation(in)
	if err != nil {
		return nil, err
	}
	if in.on("--app") {
		return r.RemoteApp, nil
	}
	return append([]string{}, slices.Sorted(maps.Keys(h.unit.known[r]))...), nil
}

func (h *hookContext) relationGet(in invocation) (any, error) {
	r, err := h.relation(in)
	if err != nil {
		return nil, err
	}
	args := append(in.args, "", "")
	key, owner := args[0], cmp.Or(args[1], h.event.remoteUnit)
	if in.on("--app") {
		if owner == "" && h.event.relation != nil {
			owner = h.event.relation.RemoteApp
		}
		owner, _, _ = strings.Cut(owner, "/")
	}
	ownApp := h.unit.app.Name
	_, hasBag := r.bags[owner]
	switch {
	case owner == "":
		return nil, errors.New("no unit or application specified")
	case !in.on("--app") && !strings.Contains(owner, "/"):
		return nil, fmt.Errorf("expected unit name, got application name %q", owner)
	case owner == h.unit.Name, owner == r.RemoteApp, owner == ownApp && h.unit.leads():
	case !strings.HasPrefix(owner, r.RemoteApp+"/"):
		return nil, errors.New("permission denied")
	case !hasBag:
		return nil, fmt.Errorf("cannot read settings for unit %q in relation %q: not found", owner, r.ID)
	}
	bag := h.read(bagID{r, owner})
	if key == "" || key == "-" {
		return bag, nil
	}
	if value, ok := bag[key]; ok {
		return value, nil
	}
	return nil, nil
}

func (h *hookContext) relationSet(in invocation) (any, error) {
	r, err := h.relation(in)
	if err != nil {
		return nil, err
	}
	id := bagID{r, h.unit.Name}
	if in.on("--app") {
		if !h.unit.leads() {
			return nil, errors.New("cannot write relation settings: permission denied")
		}
		id.owner = h.unit.app.Name
	}
	changes, err := h.settingsFrom(in)
	if err != nil {
		return nil, err
	}
	size := 0
	for key, value := range h.read(id).merged(changes) {
		size += len(key) + len(value)
	}
	if size > maxBagSize {
		return nil, fmt.Errorf("cannot write relation settings: %d bytes is too large", size)
	}
	if h.writes[id] == nil {
		h.writes[id] = Bag{}
	}
	maps.Copy(h.writes[id], changes)
	return nil, nil
}

func (h *hookContext) settingsFrom(in invocation) (Bag, error) {
	content := []byte(in.stdin)
	if file := in.flags["--file"]; file != "" && file != "-" {
		if !filepath.IsAbs(file) {
			file = filepath.Join(h.unit.charmDir(), file)
		}
		var err error
		if content, err = os.ReadFile(h.unit.Root + filepath.Clean(file)); err != nil {
			return nil, err
		}
	}
	var fromFile Bag
	if err := yaml.Unmarshal(content, &fromFile); err != nil {
		return nil, fmt.Errorf("expected a map of strings: %w", err)
	}
	changes := Bag{}
	maps.Copy(changes, fromFile)
	for _, arg := range in.args {
		key, value, ok := strings.Cut(arg, "=")
		if !ok || key == "" {
			return nil, fmt.Errorf(`expected "key=value", got %q`, arg)
		}
		changes[key] = value
	}
	return changes, nil
}
