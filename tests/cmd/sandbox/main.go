// Sandbox sets up the test cluster, and shows the charm at work in it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin/cli"
)

const usage = `Usage: sandbox COMMAND

  setup [all]  fetch and build what the node needs; all adds the other controllers, Prometheus, PyTorch, KWOK and earlier releases
  demo         deploy the charm and train a model with a PyTorchJob
  demo-v2      deploy it with Trainer v2 and train the same with a TrainJob
  demo-queues  deploy it with Kueue and let two teams share simulated GPUs of two types in three racks
  shell [all]  deploy it and open a shell with kubectl and juju; all allows every controller
`

func main() {
	cli.RunIfJuju()
	code, err := run(strings.Join(os.Args[1:], " "))
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		code = 1
	}
	os.Exit(code)
}

func run(command string) (int, error) {
	switch command {
	case "setup":
		return 0, setup()
	case "setup all":
		return 0, setup(sandbox.NeedTrainer, sandbox.NeedQueues, sandbox.NeedPrometheus, sandbox.NeedFrameworks, sandbox.NeedNodes, sandbox.NeedReleases)
	case "demo":
		return inside(pyTorchDemo.run, sandbox.NeedFrameworks)
	case "demo-v2":
		return inside(trainJobDemo.run, sandbox.NeedTrainer, sandbox.NeedFrameworks)
	case "demo-queues":
		return inside(queuesDemo, sandbox.NeedQueues, sandbox.NeedNodes)
	case "shell":
		return inside(shell, sandbox.NeedFrameworks)
	case "shell all":
		return inside(shell, sandbox.NeedTrainer, sandbox.NeedQueues, sandbox.NeedFrameworks)
	}
	fmt.Fprint(os.Stderr, usage)
	return 2, nil
}

// setup lets `make test` go on to the tests that need no node.
func setup(needs ...sandbox.Need) error {
	_, err := sandbox.Setup(context.Background(), os.Stderr, append(needs, sandbox.WithoutCharm)...)
	if lack := new(sandbox.UnsupportedError); errors.As(err, &lack) && !sandbox.InCI() {
		fmt.Fprintf(os.Stderr, "sandbox: %v\nsandbox: tests that need the node will be skipped\n", err)
		return nil
	}
	return err
}

func inside(body func(context.Context, *sandbox.Cluster) (int, error), needs ...sandbox.Need) (int, error) {
	return sandbox.Run(os.Stderr, needs, func(c *sandbox.Cluster) int {
		code, err := body(context.Background(), c)
		if err != nil {
			fmt.Fprintln(os.Stderr, "sandbox:", err)
			return 1
		}
		return code
	})
}
