// Package input reads the values of options as users type and paste them.
package input

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agext/levenshtein"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Quote shows a value in a message, short and on one line.
func Quote(text string) string { return fmt.Sprintf("%.80q", text) }

// IsSeparator picks out what may stand between the words of a list.
func IsSeparator(r rune) bool { return r == ',' || unicode.IsSpace(r) }

var (
	// A long exponent takes minutes to expand.
	longExponent = regexp.MustCompile(`[eE][+-]?0*[1-9]\d\d`)
	// Kubernetes reads a bare unit or point as zero.
	startsWithNumber = regexp.MustCompile(`^\+?\.?\d`)
)

// Quantity reads one that is not negative, and reports whether text is one.
func Quantity(text string) (resource.Quantity, bool) {
	if len(text) > 32 || longExponent.MatchString(text) || !startsWithNumber.MatchString(text) {
		return resource.Quantity{}, false
	}
	amount, err := resource.ParseQuantity(text)
	// This drops the spelling, which a Quantity otherwise keeps.
	amount.Add(resource.Quantity{})
	return amount, err == nil
}

// IsSlowQuantity reports whether Kubernetes' own parser would take long over a text.
func IsSlowQuantity(text string) bool { return len(text) > 64 || longExponent.MatchString(text) }

var letters = strings.NewReplacer("-", "", "_", "", ".", "")

// SameName makes torchDistributed, torch_distributed and torch-distributed one name.
func SameName(a, b string) bool { return strings.EqualFold(letters.Replace(a), letters.Replace(b)) }

// Nearest returns the name that is spelt most like text, or nothing if there is none.
func Nearest(text string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	distance := func(name string) int {
		return levenshtein.Distance(strings.ToLower(fmt.Sprintf("%.253s", text)), strings.ToLower(name), nil)
	}
	return slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
}
