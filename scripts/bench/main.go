// Command bench measures vstream's speed targets. It prints a table and writes the
// figures as JSON. docs/performance.md gives each suite's method.
//
// A suite is one file with a function that adds figures to the report, and one line in suites.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
)

type suite struct {
	name string
	run  func(context.Context, *report) error
}

var suites = []suite{
	{"publish", publishSuite},
	{"oracle", oracleSuite},
	{"catchup", catchupSuite},
	{"log", logSuite},
	{"busy", busySuite},
	{"relay", relaySuite},
	{"archive", archiveSuite},
	{"subscribe", subscribeSuite},
	{"public", publicSuite},
	{"js", jsSuite},
	{"listeners", listenersSuite},
	{"pipeline", pipelineSuite},
	{"validators", validatorsSuite},
	{"load", loadSuite},
}

func main() {
	for variable, runJob := range map[string]func(string) error{heapJobVariable: runHeapJob, serverJobVariable: runServerJob} {
		if job := os.Getenv(variable); job != "" {
			if err := runJob(job); err != nil {
				fmt.Fprintln(os.Stderr, "bench:", err)
				os.Exit(1)
			}
			return
		}
	}
	output := flag.String("o", "build/bench.json", "write this run's figures to `file`")
	profile := flag.String("cpuprofile", "", "write a CPU profile to `file`")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "Usage: go run ./scripts/bench [flags] [suite...]\n\n"+
			"Runs the named suites, or all of them: %s.\nA missed target is reported in the table, and is not an error.\n\n"+
			"Example:\n  go run ./scripts/bench publish\n\nFlags:\n", suiteNames())
		flag.PrintDefaults()
	}
	flag.Parse()
	chosen, err := choose(flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if err := run(chosen, *output, *profile); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func choose(names []string) ([]suite, error) {
	for _, name := range names {
		if !slices.ContainsFunc(suites, func(s suite) bool { return s.name == name }) {
			return nil, fmt.Errorf("no suite is named %q; there are: %s", name, suiteNames())
		}
	}
	return slices.DeleteFunc(slices.Clone(suites), func(s suite) bool {
		return len(names) > 0 && !slices.Contains(names, s.name)
	}), nil
}

func suiteNames() string {
	var names []string
	for _, s := range suites {
		names = append(names, s.name)
	}
	return strings.Join(names, ", ")
}

// run reports the figures of every suite that worked, even if another failed.
func run(chosen []suite, output, profile string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if profile != "" {
		file, createErr := os.Create(profile)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	var r report
	for _, s := range chosen {
		if ctx.Err() != nil {
			break
		}
		fmt.Fprintf(os.Stderr, "running %s\n", s.name)
		if suiteErr := s.run(ctx, &r); suiteErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", s.name, suiteErr))
		}
	}
	return errors.Join(err, r.print(os.Stdout), r.save(output))
}
