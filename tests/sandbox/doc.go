// Package sandbox runs a real one-node Kubernetes cluster for tests and demos.
//
// Setup fetches and caches the programs. Run then starts the calling program
// again in private network, mount, PID, IPC and UTS namespaces and boots the
// cluster there. Its state is on tmpfs and nothing has a route out, so
// sandboxes never clash, and the end of the first process removes every trace.
//
// A test package calls Main from TestMain, and Get from each test.
//
// The environment can set:
//
//	KUBERNETES_VERSION  the release to boot
//	SANDBOX_CACHE       where programs and images are kept
//	SANDBOX_CHARM       a packed charm to use instead of packing the checkout
//	CI                  makes a machine that cannot host the node a failure
package sandbox
