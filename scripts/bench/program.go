package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// program is a child process that answers each line of input with a number.
type program struct {
	process *exec.Cmd
	in      io.WriteCloser
	out     *bufio.Reader
}

func startProgram(process *exec.Cmd) (p *program, err error) {
	p, process.Stderr = &program{process: process}, os.Stderr
	if p.in, err = process.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.out = bufio.NewReader(out)
	return p, process.Start()
}

func (p *program) ask(line string) (answer int64, err error) {
	if _, err = fmt.Fprintln(p.in, line); err == nil {
		_, err = fmt.Fscanln(p.out, &answer)
	}
	if err != nil {
		return 0, fmt.Errorf("asking %s for %.20q: %w", p.process.Path, line, err)
	}
	return answer, nil
}

func (p *program) close() error { return errors.Join(p.in.Close(), p.process.Wait()) }

// buildVstreamd returns the path of the real program, which it builds in a folder.
func buildVstreamd(ctx context.Context, folder string) (string, error) {
	path := filepath.Join(folder, "vstreamd")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/vstream-zone/vstream/cmd/vstreamd").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building vstreamd: %w: %s", err, output)
	}
	return path, nil
}

// selfWithJob returns a command that runs this program on the job in an environment variable.
func selfWithJob(ctx context.Context, variable string, job any) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(job)
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), variable+"="+string(encoded)), os.Stderr
	return cmd, err
}
