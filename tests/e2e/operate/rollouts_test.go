package operate_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

// The other causes, and how long each is waited for, are in the planner's tables.
func failedRollouts(t *testing.T, w *harness.World) {
	w.Load(sandbox.ImageCrashing)
	pod := w.Operator().Pod()
	for image, says := range map[string][]string{
		"example.test/absent:1": {"cannot pull image example.test/absent:1"},
		sandbox.ImageCrashing:   {"crashed", sandbox.CrashLine},
	} {
		w.Set("training-operator-image=" + image)
		w.Status("blocked", append(says, "an earlier pod still serves")...)
		require.NoError(t, w.Submit("pytorchjob"))
		w.Quiet()
		// Between two crashes the container runs for a moment, and may have got over the last.
		w.Until("a later hook and diagnose say the same", func() error {
			w.Hook()
			status, found := w.App.Status(), w.TryRun("diagnose", nil)
			require.Equal(t, "pods", found.Get("broken"), found.Failure)
			lacksText := slices.ContainsFunc(says, func(text string) bool { return !strings.Contains(status.Message, text) })
			return harness.Want(status.State == "blocked" && !lacksText && strings.Contains(found.Failure, says[0]), status, found.Failure)
		})

		w.Reset("training-operator-image")
		w.Active()
		require.Equal(t, pod.UID, w.Operator().Pod().UID)
	}
}

func oldRevisionOutlivesAFailedRollout(t *testing.T, w *harness.World) {
	old := w.Operator().Pod()
	before := w.Operator().Exec("pebble", "plan")
	w.Set("training-operator-image="+sandbox.ImageBusybox, "controller-threads=7")
	w.Status("blocked", "cannot start", "/manager", "an earlier pod still serves")
	w.Quiet()

	w.K("delete", "pod", old.Name, "--now")
	w.Until("the old revision is back", func() error { return harness.Want(len(w.Operator().Pods()) == 1) })
	require.Equal(t, before, w.Operator().Exec("pebble", "plan"))
	w.Until("it admits jobs", func() error { return w.Submit("pytorchjob") })

	w.Lead()
	w.Reset("training-operator-image", "controller-threads")
	w.Active()
}
