package queues

import "encoding/json"

// Hosts has the number of pods that Kueue has assigned to each node, by its hostname label.
type Hosts map[string]int64

// UnmarshalJSON reads a topology assignment, in which Kueue stores once what a slice of nodes has in common.
func (h *Hosts) UnmarshalJSON(data []byte) error {
	var stored struct {
		Levels []string
		Slices []struct {
			DomainCount    int
			ValuesPerLevel []struct {
				Universal  string
				Individual struct {
					Prefix, Suffix string
					Roots          []string
				}
			}
			PodCounts struct {
				Universal  int64
				Individual []int64
			}
		}
	}
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	last := len(stored.Levels) - 1
	if last < 0 || stored.Levels[last] != NodeLevel {
		return nil
	}
	*h = Hosts{}
	for _, slice := range stored.Slices {
		if len(slice.ValuesPerLevel) <= last {
			continue
		}
		values := slice.ValuesPerLevel[last]
		for i := range slice.DomainCount {
			host := values.Universal
			if i < len(values.Individual.Roots) {
				host = values.Individual.Prefix + values.Individual.Roots[i] + values.Individual.Suffix
			}
			pods := slice.PodCounts.Universal
			if i < len(slice.PodCounts.Individual) {
				pods = slice.PodCounts.Individual[i]
			}
			(*h)[host] += pods
		}
	}
	return nil
}
