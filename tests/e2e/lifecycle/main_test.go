package lifecycle_test

import (
	"testing"

	"example.com/training-operator/tests/sandbox"
)

func TestMain(m *testing.M) { sandbox.Main(m, sandbox.NeedTrainer, sandbox.NeedReleases) }
