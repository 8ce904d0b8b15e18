package relations

import "fmt"

// topology tells the observability charms where data comes from.
type topology struct {
	Model       string `json:"model"`
	ModelUUID   string `json:"model_uuid"`
	Application string `json:"application"`
	Unit        string `json:"unit"`
	Charm       string `json:"charm_name,omitempty"`
}

func (s *Set) topology() topology {
	return topology{Model: s.env.Model, ModelUUID: s.env.ModelUUID, Application: s.env.App, Unit: s.env.Unit, Charm: charmName}
}

// identifier is MODEL_UUID8_APP.
func (t topology) identifier() string {
	return fmt.Sprintf("%s_%.8s_%s", t.Model, t.ModelUUID, t.Application)
}

func (t topology) labels() map[string]string {
	return map[string]string{"juju_model": t.Model, "juju_model_uuid": t.ModelUUID, "juju_application": t.Application}
}
