package config

import (
	_ "crypto/sha256" // reference accepts only digests whose hash is linked in
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
)

const imageForm = "an image such as registry.example/name:tag or name@sha256:digest"

// quote shows a value in a message, short and on one line.
func quote(text string) string { return fmt.Sprintf("%.80q", text) }

func isSeparator(r rune) bool { return r == ',' || unicode.IsSpace(r) }

func required[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		value, err := parse(text)
		if strings.TrimFunc(text, isSeparator) == "" {
			err = errors.New("it is empty")
		}
		return value, err
	}
}

// choices parses a list into the order of all, so that typing the same names
// in another order restarts nothing.
func choices(all []string) func(string) ([]string, error) {
	return func(text string) ([]string, error) {
		named := strings.FieldsFunc(strings.ToLower(text), isSeparator)
		for _, name := range named {
			if !slices.Contains(all, name) {
				return nil, fmt.Errorf("%s is unknown", quote(name))
			}
		}
		return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !slices.Contains(named, name) }), nil
	}
}

// word returns a parser for one optional value that passes valid.
func word(what string, valid func(string) bool) func(string) (string, error) {
	return func(text string) (string, error) {
		text = strings.TrimFunc(text, isSeparator)
		if text != "" && !valid(text) {
			return "", fmt.Errorf("%s is not %s", quote(text), what)
		}
		return text, nil
	}
}

var (
	objectName = word("a Kubernetes name", func(s string) bool { return len(validation.IsDNS1123Subdomain(s)) == 0 })
	namespace  = word("a namespace's name", func(s string) bool { return len(validation.IsDNS1123Label(s)) == 0 })
)

func image(text string) (string, error) {
	text = strings.TrimFunc(text, isSeparator)
	if _, err := reference.ParseNormalizedNamed(text); text != "" && err != nil {
		// The value is not echoed: people paste user:password@host here.
		return "", errors.New("it is not an image reference")
	}
	return text, nil
}

func registry(text string) (string, error) {
	text = strings.TrimRight(strings.TrimFunc(text, isSeparator), "/")
	if _, err := reference.ParseNamed(text + "/some/image"); text != "" && err != nil {
		return "", errors.New("it is not a host with an optional port and path")
	}
	return text, nil
}

func objectNames(text string) ([]string, error) {
	names := strings.FieldsFunc(text, isSeparator)
	for _, name := range names {
		if _, err := objectName(name); err != nil {
			return nil, err
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func scheduler(text string) (string, error) {
	if strings.EqualFold(strings.TrimFunc(text, isSeparator), "volcano") {
		return "volcano", nil
	}
	return objectName(text)
}

func logLevel(text string) (string, error) {
	known := func(s string) bool { return slices.Contains([]string{"debug", "info", "error"}, s) }
	return word("a level", known)(strings.ToLower(text))
}

// The pattern keeps out exponents, which can take minutes to expand.
var plainQuantity = regexp.MustCompile(`^[0-9]{0,15}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$`)

func quantity(least resource.Quantity) func(string) (resource.Quantity, error) {
	return func(text string) (resource.Quantity, error) {
		text = strings.TrimFunc(text, isSeparator)
		if text == "" {
			return resource.Quantity{}, nil
		}
		if !plainQuantity.MatchString(text) || !strings.ContainsAny(text, "0123456789") {
			return resource.Quantity{}, fmt.Errorf("%s is not a quantity", quote(text))
		}
		value, err := resource.ParseQuantity(text)
		if err != nil || value.Cmp(least) < 0 || value.CmpInt64(1<<50) > 0 {
			return resource.Quantity{}, fmt.Errorf("%s is not between %s and 1Pi", quote(text), &least)
		}
		return value, nil
	}
}

var aroundEquals = regexp.MustCompile(`[ \t]*=[ \t]*`)

func labels(text string) (map[string]string, error) {
	parsed := map[string]string{}
	for _, pair := range strings.FieldsFunc(aroundEquals.ReplaceAllString(text, "="), isSeparator) {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || !IsLabel(key, value) {
			return nil, fmt.Errorf("%s is not a label", quote(pair))
		}
		if earlier, ok := parsed[key]; ok && earlier != value {
			return nil, fmt.Errorf("%s has two values", quote(key))
		}
		parsed[key] = value
	}
	return parsed, nil
}

// IsLabel reports whether Kubernetes accepts key and value as a label.
func IsLabel(key, value string) bool {
	return len(validation.IsQualifiedName(key)) == 0 && len(validation.IsValidLabelValue(value)) == 0
}
