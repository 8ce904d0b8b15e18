package backlog

import (
	"fmt"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/resources"
)

// devices are the objects of dynamic resource allocation.
type devices struct {
	// resources has each DeviceClass, with the resource that it counts as if its devices are GPUs.
	resources map[string]string
	claims    map[claimKey]*queues.Claim
}

type claimKey struct {
	namespace string
	queues.ClaimRef
}

// AddDeviceClass adds one.
func (b *Backlog) AddDeviceClass(c *queues.DeviceClass) { b.devices.resources[c.Name] = c.Resource }

// AddClaim adds one.
func (b *Backlog) AddClaim(c *queues.Claim) { b.devices.claims[claimKey{c.Namespace, c.Ref}] = c }

// gpusOf returns what a claim takes of each resource, or says why that is not known.
func (d devices) gpusOf(namespace string, ref queues.ClaimRef) (gpus resources.Amounts, unknown string) {
	claim := d.claims[claimKey{namespace, ref}]
	if claim == nil {
		return nil, fmt.Sprintf("names the %s, which does not exist", ref)
	}
	gpus = resources.Amounts{}
	for _, alternatives := range claim.Requests {
		// The scheduler may pick any of them.
		most := resources.Amounts{}
		for _, request := range alternatives {
			resource, exists := d.resources[request.DeviceClassName]
			switch {
			case !exists:
				return nil, fmt.Sprintf("claims devices of the DeviceClass %s, which does not exist", request.DeviceClassName)
			case resource == "" || request.AdminAccess:
			case request.AllocationMode == "All":
				return nil, fmt.Sprintf("claims all GPUs of a node by its %s, and a quota needs a count", ref)
			default:
				most[resource] = max(most[resource], min(request.Count, maxDevices))
			}
		}
		for resource, count := range most {
			gpus[resource] += count
		}
	}
	return gpus, ""
}

// maxDevices keeps an absurd count from overflowing.
const maxDevices = 1 << 20

// unbookedOf returns what all the pods of a pod set use that Kueue does not see. shared has the claims that are counted already.
func (b *Backlog) unbookedOf(namespace string, p queues.PodSet, shared map[queues.ClaimRef]bool) (total resources.Amounts, unknown string) {
	total = resources.Amounts{}
	for resource, amount := range p.Unseen.Requests {
		total[resource] = min(max(amount, 0), unbounded/max(p.Count, 1)) * p.Count
	}
	for _, ref := range p.Unseen.Claims {
		if !b.HasDevices || shared[ref] {
			continue
		}
		gpus, unknown := b.devices.gpusOf(namespace, ref)
		if unknown != "" {
			return nil, unknown
		}
		copies := p.Count
		if ref.Shared != "" {
			shared[ref] = true
			copies = 1
		}
		for resource, count := range gpus {
			total[resource] += count * copies
		}
	}
	return total, ""
}
