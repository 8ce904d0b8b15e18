// Package manager_test runs the manager and the hooks in the test's process, with a clock that the test moves.
// There is no kubelet: Kueue and the job controllers are plain processes, and every node is simulated.
// There is no watcher either, so no hook runs unless a test asks for one.
package manager_test

import (
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/sandbox"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	log.SetLogger(logr.Discard())
	sandbox.Main(m, sandbox.NeedTrainer, sandbox.NeedQueues, sandbox.NeedNodes, sandbox.WithoutKubelet)
}

const (
	h100, l4            = fleet.H100, fleet.L4
	teamA, teamB, teamC = fleet.TeamA, fleet.TeamB, fleet.TeamC
	inRacks             = fleet.InRacks
)

// TestManager shares one deployment. Each part sets its own queues, and leaves no job.
func TestManager(t *testing.T) {
	shared := newRig(t)
	for _, part := range []struct {
		name string
		run  func(rig)
	}{
		{"types", testTypes},
		{"revisions", testRevisions},
		{"notes", testNotes},
		{"refusals", testRefusals},
		{"patterns", testPatterns},
		{"starvation", testStarvation},
		{"long-queue", testLongQueue},
		{"limits", testLimits},
		{"partly-placed", testPartlyPlaced},
		{"generated", testGeneratedJobs},
		{"reasons", testReasons},
		{"forecast", testForecast},
		{"researcher", testResearcher},
		{"runs", testRuns},
		{"run-stops", testRunStops},
		{"run-users", testRunUsers},
		{"run-history", testRunHistory},
		{"deadlines", testDeadlines},
		{"resume", testResume},
		{"mpi", testMPIVariables},
		{"down", testManagerDown},
		{"pins", testPins},
		{"copies", testCopies},
		{"room", testRoom},
		{"racks", testRacks},
		{"repack", testRepack},
		{"scheduler-rules", testSchedulerRules},
		{"apart", testApartInOneRack},
		{"newer-fields", testNewerFields},
		{"misplaced", testMisplaced},
		{"obstacles", testObstacles},
		{"terminating", testTerminating},
		{"protected-type", testProtectedType},
		{"order", testOrderIsKept},
		{"judged-again", testJudgedAgain},
		{"devices", testDevices},
		{"tolerations", testTolerationsAndAffinity},
		{"elastic", testElastic},
		{"backfill", testBackfill},
		{"shapes", testShapes},
		{"killed", testKilledMidChange},
		{"other-pods", testOtherPods},
		{"lenders", testLenders},
		{"leftovers", testLeftovers},
		{"limit-ranges", testLimitRanges},
		{"kueue-down", testKueueDown},
		{"preemption", testPreemption},
		{"requeue", testRequeue},
		{"holds", testHolds},
		{"grace-period", testGracePeriod},
		{"lost-node", testLostNode},
		{"changes", testChanges},
		{"weights", testWeights},
		{"run-turns", testRunTurns},
		{"bad-node", testBadNode},
		{"next-attempt", testNextAttempt},
		{"own-failure-policy", testOwnFailurePolicy},
		{"rejecting-nodes", testRejectingNodes},
		{"silence", testSilence},
		{"hangs", testHangs},
		{"other-hangs", testOtherHangs},
		{"clouds", testClouds},
		{"failover", testFailover},
		{"reset", testReset},
		{"removal", testRemoval},
	} {
		t.Run(part.name, func(t *testing.T) {
			f := shared.in(t)
			defer f.finish()
			part.run(f)
		})
	}
}
