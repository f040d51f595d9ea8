package cli

import (
	"github.com/spf13/pflag"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
)

const (
	flagSince = "since"
	flagUntil = "until"

	timeHelp = `A TIME is a date in UTC, such as 2026-01-02, or has its zone, such as 2026-01-02T15:04:05Z or
'2026-01-02 15:04 +01:00'. --since is included, and --until is not. Both boundaries are verified.`
)

// periodFlags select entries by their blocks' times. A zero time leaves its side open.
type periodFlags struct{ since, until cmdline.Time }

func (p *periodFlags) add(set *pflag.FlagSet) {
	set.Var(&p.since, flagSince, "leave out the entries before `TIME`")
	set.Var(&p.until, flagUntil, "leave out the entries from `TIME` on")
}

func (p *periodFlags) validate() error {
	if !p.until.IsZero() && !p.since.Before(p.until.Time) {
		return usagef("--%s %s is not before --%s %s, which is left out: for one day, give the next as --%[3]s", flagSince, &p.since, flagUntil, &p.until)
	}
	return nil
}
