package main

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

// benchValue is what the suites on a simulated chain publish.
var benchValue = strings.Repeat("v", 100)

// simulated is a chain that makes a block only when asked, and so takes no time from a trial.
type simulated struct {
	*simchain.Chain
	reader client.Config
	test   *standInTest
}

func oneValidator() simchain.Options {
	return simchain.Options{Validators: simchain.NewValidators(0, 1)}
}

func newSimulated() *simulated { return newSimulatedWith(oneValidator()) }

func newSimulatedWith(options simchain.Options) *simulated {
	s := &simulated{test: new(standInTest)}
	s.Chain = simchain.New(s.test, options)
	s.Advance(3) // the fewest blocks with which any state can be proved
	height, hash := s.TrustRoot(0)
	s.reader = client.Config{
		Nodes: []string{s.Node().URL()}, Trust: client.TrustRoot{ChainID: s.ID(), Height: height, Hash: hash}, Logger: slog.New(slog.DiscardHandler),
	}
	return s
}

func (s *simulated) close() {
	for _, cleanup := range slices.Backward(s.test.cleanups) {
		cleanup()
	}
}

// standInTest is as much of a test as a simulated chain needs.
type standInTest struct {
	testing.TB
	cleanups []func()
}

func (*standInTest) Helper()                           {}
func (*standInTest) Name() string                      { return "bench" }
func (*standInTest) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *standInTest) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }
