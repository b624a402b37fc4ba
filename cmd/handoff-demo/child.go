package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// A child is this program, run as one of the two apps.
type child struct {
	cmd    *exec.Cmd
	output *bufio.Reader // standard output and standard error
}

// startChild runs the program with the given root. It is killed when ctx ends.
func startChild(ctx context.Context, root string, args ...string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env = append(os.Environ(), "HANDOFF_DIR="+root)
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	cmd.Stderr = cmd.Stdout
	return &child{cmd, bufio.NewReader(output)}, cmd.Start()
}

// awaitReady returns once a stockroom listens.
func (c *child) awaitReady() error {
	if line, _ := c.output.ReadString('\n'); line != "ready\n" {
		return fmt.Errorf("the stockroom did not start: %s", strings.TrimSpace(line))
	}
	return nil
}

// wait returns what the child printed, and its exit status. It may be called again.
func (c *child) wait() (output string, status int) {
	printed, _ := io.ReadAll(c.output)
	_ = c.cmd.Wait() // the status says it all
	return strings.TrimSpace(string(printed)), c.cmd.ProcessState.ExitCode()
}

// kill gives the child no chance to tidy up.
func (c *child) kill() {
	_ = c.cmd.Process.Kill() // it may be gone already
	c.wait()
}
