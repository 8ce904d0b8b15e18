package sandbox

import (
	"fmt"
	"os"
	"strings"
)

// deathLines is enough to reach back past the stack of a goroutine.
const deathLines = 60

// noteDeath keeps what will be lost with the sandbox: how one of its programs exited, and its last words.
func (c *Cluster) noteDeath(name string, exit error) {
	log, _ := os.ReadFile(state("logs", name))
	text := string(lastLines(log, deathLines))
	// Go prints the cause of a crash first, and then every goroutine.
	for _, mark := range []string{"\nfatal error: ", "\npanic: "} {
		if at := strings.LastIndex(string(log), mark); at >= 0 {
			lines := strings.SplitN(string(log[at+1:]), "\n", deathLines+1)
			text = strings.Join(lines[:min(len(lines), deathLines)], "\n") + "\n...\n" + string(lastLines(log, 5))
		}
	}
	c.deathsMu.Lock()
	defer c.deathsMu.Unlock()
	c.deaths = append(c.deaths, fmt.Sprintf("sandbox: %s has exited (%v). Its last lines:\n%s", name, exit, text))
}

// Deaths describes each of the sandbox's programs that has exited without being told to.
func (c *Cluster) Deaths() string {
	c.deathsMu.Lock()
	defer c.deathsMu.Unlock()
	return strings.Join(c.deaths, "\n")
}

// Log returns the last lines of one program's.
func (c *Cluster) Log(name string, lines int) string {
	log, _ := os.ReadFile(state("logs", name))
	return string(lastLines(log, lines))
}
