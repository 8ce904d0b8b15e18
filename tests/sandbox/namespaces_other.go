//go:build !linux

package sandbox

func checkHost() error { return unsupported("Linux (use a Linux virtual machine)") }

func enter(*Installation) (int, error) { return 1, checkHost() }

func isolate(handover) error { return checkHost() }

func bind(string, string) error { return checkHost() }
