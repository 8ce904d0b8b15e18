package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/tests/sandbox"
)

const demoQueues = `research:
  namespaces: [team-a]
  quota: {nvidia.com/gpu: {H100: 24, L4: 16}}
  borrow: true
product:
  namespaces: [team-b]
  quota: {nvidia.com/gpu: {H100: 16}}
  borrow: true
trials:
  namespaces: [team-c]
  quota: {nvidia.com/gpu: {H100: 24}}
  max-time: 15s
`

// demoJob has a master and some workers, each with a whole node's GPUs. It says nothing of types, racks or taints.
const demoJob = `
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: %s}
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          containers:
            - {name: pytorch, image: %q, resources: {limits: {nvidia.com/gpu: 8}}}
    Worker: {replicas: %d, template: *pod}
`

// demoNodes are named after their rack and type, so that a list of pods shows both.
func demoNodes() (nodes []sandbox.Node) {
	for i, place := range []string{"rack-1 H100", "rack-1 H100", "rack-2 H100", "rack-2 H100", "rack-2 H100", "rack-3 L4", "rack-3 L4"} {
		rack, gpuType, _ := strings.Cut(place, " ")
		nodes = append(nodes, sandbox.Node{Name: fmt.Sprintf("%s-%s-%d", rack, strings.ToLower(gpuType), i), Type: gpuType, Rack: rack, GPUs: 8})
	}
	return nodes
}

// queuesDemo has teams share simulated GPUs of two types in three racks.
func queuesDemo(ctx context.Context, c *sandbox.Cluster) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	failure := c.AddNodes(ctx, demoNodes()...)
	kubectl := func(stdin, command string) {
		if failure == nil {
			var out string
			out, failure = c.Kubectl(ctx, stdin, strings.Fields(command)...)
			fmt.Printf("$ kubectl %s\n%s", command, out)
		}
	}
	kubectl("", "create namespace team-a")
	kubectl("", "create namespace team-b")
	kubectl("", "create namespace team-c")
	fmt.Printf("\n# placement=%s,node, and these queues:\n%s\n", sandbox.RackLabel, demoQueues)
	app, err := deploy(ctx, c, map[string]string{"job-kinds": "pytorchjob", "queues": demoQueues, "placement": sandbox.RackLabel + ",node"})
	if err != nil {
		return 1, err
	}
	if status := app.Unit(0).Status(); status.State != "active" {
		return 1, fmt.Errorf("cannot run a job while the charm is %s\n%s", status, events(ctx, c))
	}
	show := func(team, job string, ranks int) {
		for running := 0; failure == nil && running < ranks; time.Sleep(200 * time.Millisecond) {
			pods, err := c.Clientset.CoreV1().Pods(team).List(ctx, metav1.ListOptions{LabelSelector: "training.kubeflow.org/job-name=" + job, FieldSelector: "status.phase=Running"})
			running, failure = len(pods.Items), err
		}
		kubectl("", "get pods --all-namespaces -l training.kubeflow.org/job-name -o custom-columns=POD:.metadata.name,NODE:.spec.nodeName")
	}
	start := func(team, job string, ranks int) {
		kubectl(fmt.Sprintf(demoJob, job, sandbox.ImageBusybox, ranks-1), "-n "+team+" create -f -")
		show(team, job, ranks)
	}
	kubectl("", "wait localqueues --all --all-namespaces --for=condition=Active")

	fmt.Println("\n# Three ranks get the first type, in the one rack that can hold them all.")
	start("team-a", "first", 3)
	fmt.Println("\n# Team A's next job borrows team B's idle H100s.")
	start("team-a", "second", 2)
	fmt.Println("\n# Team B needs them. The borrower is suspended, and starts again as a whole on team A's L4s.")
	start("team-b", "owner", 2)
	show("team-a", "second", 2)
	if failure == nil {
		result, err := app.Unit(0).RunAction(ctx, "list-queues", nil)
		fmt.Printf("$ juju run %s/0 list-queues\n%s", appName, result.Get("queues"))
		failure = err
	}

	fmt.Println("\n# The unit's pod is now gone, so no hook can run. The manager still packs a job, and stops it at its queue's max-time.")
	kubectl("", "delete pytorchjobs --all --all-namespaces --cascade=foreground")
	if failure == nil {
		failure = app.Model.KillPods()
	}
	start("team-c", "trial", 3)
	kubectl("", "-n team-c wait pods --all --for=delete --timeout=2m")
	kubectl("", "-n team-c get events --field-selector=reason=MaxTimeExceeded -o custom-columns=REASON:.reason,MESSAGE:.message")
	if failure != nil {
		return 1, fmt.Errorf("%w\n%s", failure, events(ctx, c))
	}
	fmt.Println("\nRemoving the cluster.")
	return 0, nil
}
