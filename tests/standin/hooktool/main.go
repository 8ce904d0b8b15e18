//go:build linux

// Hooktool is every hook tool of the stand-in agent: it passes its name and
// arguments to the agent and prints the answer. Hooks start it many times, so
// it uses system calls directly rather than pay for package net to start.
//
// A request is NUL-terminated fields (context, number of arguments, arguments
// from the tool's name on) and then standard input. The answer is one byte of
// exit code and then the output.
package main

import (
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
)

func main() {
	if os.Args[0] == "launch" {
		check("launch the charm", launch(os.Args[1], os.Args[2], os.Args[3]))
		return
	}
	address, context := agentAddress()
	request := []byte(context + "\x00" + strconv.Itoa(len(os.Args)) + "\x00")
	wantsInput := false
	for i, arg := range os.Args {
		request = append(append(request, arg...), 0)
		wantsInput = wantsInput || arg == "--file=-" || i > 0 && arg == "-" && os.Args[i-1] == "--file"
	}
	if wantsInput {
		input, err := io.ReadAll(os.Stdin)
		check("read standard input", err)
		request = append(request, input...)
	}

	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	check("open a socket", err)
	check("reach the agent", syscall.Connect(fd, &syscall.SockaddrUnix{Name: address}))
	agent := os.NewFile(uintptr(fd), "agent")
	_, err = agent.Write(request)
	check("write to the agent", err)
	check("write to the agent", syscall.Shutdown(fd, syscall.SHUT_WR))
	answer, err := io.ReadAll(agent)
	if err == nil && len(answer) == 0 {
		err = io.ErrUnexpectedEOF
	}
	check("read from the agent", err)

	out := os.Stdout
	if answer[0] != 0 {
		out = os.Stderr
	}
	_, err = out.Write(answer[1:])
	check("print the answer", err)
	os.Exit(int(answer[0]))
}

// agentAddress comes from the hook's environment or, for juju-exec, from the pod.
func agentAddress() (address, context string) {
	context = os.Getenv("JUJU_CONTEXT_ID")
	if !strings.HasSuffix(os.Args[0], "juju-exec") {
		if os.Getenv("JUJU_AGENT_SOCKET_NETWORK") != "unix" {
			check("use JUJU_AGENT_SOCKET_NETWORK", syscall.EINVAL)
		}
		return os.Getenv("JUJU_AGENT_SOCKET_ADDRESS"), context
	}
	if context != "" {
		_, _ = os.Stderr.WriteString("ERROR juju-exec cannot be called from within a hook\n")
		os.Exit(2)
	}
	content, err := os.ReadFile("/var/lib/juju/exec-socket")
	check("find the agent", err)
	address, context, _ = strings.Cut(string(content), " ")
	return address, context
}

func check(doing string, err error) {
	if err != nil {
		_, _ = os.Stderr.WriteString("ERROR cannot " + doing + ": " + err.Error() + "\n")
		os.Exit(1)
	}
}
