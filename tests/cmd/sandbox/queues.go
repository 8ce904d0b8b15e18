package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"training-operator/tests/sandbox"
)

const demoQueues = `{research: {namespaces: [team-a], quota: {cpu: 200m}, borrow: true}, product: {namespaces: [team-b], quota: {cpu: 200m}, borrow: true}}`

// demoJob fills one team's quota for a while.
const demoJob = `
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: %s}
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - {name: pytorch, image: %q, command: [sleep, "%d"], resources: {requests: {cpu: 200m}}}
`

// queuesDemo has one team borrow the other's idle quota, and give it back.
func queuesDemo(ctx context.Context, c *sandbox.Cluster) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	var failure error
	kubectl := func(stdin, command string) {
		if failure == nil {
			var out string
			out, failure = c.Kubectl(ctx, stdin, strings.Fields(command)...)
			fmt.Printf("$ kubectl %s\n%s", command, out)
		}
	}
	kubectl("", "create namespace team-a")
	kubectl("", "create namespace team-b")
	app, err := deploy(ctx, c, map[string]string{"job-kinds": "pytorchjob", "queues": demoQueues})
	if err != nil {
		return 1, err
	}
	if status := app.Unit(0).Status(); status.State != "active" {
		return 1, fmt.Errorf("cannot run a job while the charm is %s\n%s", status, events(ctx, c))
	}
	await := func(team, job, condition string) {
		kubectl("", fmt.Sprintf("-n %s wait pytorchjob/%s --for=condition=%s --timeout=3m", team, job, condition))
	}
	start := func(team, job string, seconds int) {
		kubectl(fmt.Sprintf(demoJob, job, sandbox.ImageBusybox, seconds), "-n "+team+" create -f -")
		await(team, job, "Running")
	}
	show := func() {
		if failure == nil {
			result, err := app.Unit(0).RunAction(ctx, "list-queues", nil)
			fmt.Printf("$ juju run %s/0 list-queues\n%s", appName, result.Get("queues"))
			failure = err
		}
	}
	kubectl("", "wait localqueues --all --all-namespaces --for=condition=Active")

	fmt.Println("\n# Team A fills its own quota, and then borrows team B's.")
	start("team-a", "first", 600)
	start("team-a", "second", 600)
	show()
	fmt.Println("\n# Team B needs its quota, so the borrower is suspended.")
	start("team-b", "owner", 15)
	show()
	fmt.Println("\n# When team B is done, the borrower starts again.")
	await("team-b", "owner", "Succeeded")
	kubectl("", "wait clusterqueue/research --for=jsonpath={.status.admittedWorkloads}=2 --timeout=3m")
	show()
	if failure != nil {
		return 1, fmt.Errorf("%w\n%s", failure, events(ctx, c))
	}
	fmt.Println("\nRemoving the cluster.")
	return 0, nil
}
