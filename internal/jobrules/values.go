package jobrules

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

var (
	// quantityMaps hold only quantities, but for a metric target's type and utilisation.
	quantityMaps   = []string{"limits", "requests", "overhead", "minResources", "target", "capacity", "allocatedResources"}
	quantityFields = []string{"divisor", "sizeLimit"}
	timeFields     = []string{"time", "startTime", "completionTime", "lastProbeTime", "lastReconcileTime", "lastTransitionTime", "lastUpdateTime", "lastUpdatedTime"}
	// wideFields are the integers of more than 32 bits.
	wideFields = []string{
		"activeDeadlineSeconds", "defaultUser", "expirationSeconds", "fsGroup", "runAsGroup", "runAsUser", "seconds",
		"supplementalGroups", "terminationGracePeriodSeconds", "tolerationSeconds", "user",
		"highestTierAllowed", "jobIndex", "podIndex", "observedGeneration",
	}
	// textMaps have keys that users choose.
	textMaps = []string{"annotations", "labels", "matchLabels", "nodeSelector", "options", "userAnnotations", "volumeAttributes"}

	// badQuantity matches an exponent with a fraction, which does not parse, or of
	// four digits and more, which can keep the parser busy for hours.
	badQuantity = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[-+]?[\d.]+[eE][-+]?(\d*\.|0*[1-9]\d{3})`)
	})
)

// checkValues names the first value that passes a CRD's schema and that the
// controller's types cannot hold. One such value fails its list of the whole kind.
func checkValues(text json.RawMessage) string {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return ""
	}
	return walk("", "", value)
}

func walk(parent, field string, value any) string {
	isQuantity := slices.Contains(quantityMaps, parent) && field != "averageUtilization" || slices.Contains(quantityFields, field)
	switch value := value.(type) {
	case map[string]any:
		if slices.Contains(textMaps, field) {
			return ""
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if reason := walk(field, key, value[key]); reason != "" {
				return reason
			}
		}
	case []any:
		for _, item := range value {
			if reason := walk(parent, field, item); reason != "" {
				return reason
			}
		}
	case string:
		if isQuantity && badQuantity().MatchString(value) {
			return fmt.Sprintf("the controller cannot read the quantity %.80q:%.80q: write it like 512Mi or 1.5", field, value)
		}
		if slices.Contains(timeFields, field) && !isTime(value) {
			return fmt.Sprintf("the controller cannot read the time %q:%.80q: write it like 2006-01-02T15:04:05Z", field, value)
		}
	case json.Number:
		if !isQuantity && strings.Contains(value.String(), ".") {
			return "the controller cannot read a number with a decimal point: write whole numbers"
		}
		if n, _ := value.Float64(); (n > math.MaxInt32 || n < math.MinInt32) && !isQuantity && !slices.Contains(wideFields, field) {
			return fmt.Sprintf("the controller cannot read the number %q:%s: it must fit in 32 bits", field, value)
		}
	}
	return ""
}

func isTime(text string) bool {
	_, err := time.Parse(time.RFC3339, text)
	return err == nil
}
