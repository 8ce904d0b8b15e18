// Package version says which release of the charm this is.
package version

// Number is the release. CHANGELOG.md must have a section for it.
const Number = "0.2.0"

// commit is set by the linker, when the charm is packed.
var commit string

// Of names a build of this release, in semantic versioning's form.
func Of(commit string) string {
	if commit == "" {
		return Number
	}
	return Number + "+" + commit
}

// String names the running build.
func String() string { return Of(commit) }
