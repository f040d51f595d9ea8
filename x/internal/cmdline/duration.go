package cmdline

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

var daysOrWeeks = regexp.MustCompile(`[\d.]+[dw]`)

// inHours rewrites the days and weeks in a duration as hours.
func inHours(text string) string {
	return daysOrWeeks.ReplaceAllStringFunc(text, func(term string) string {
		count, err := strconv.ParseFloat(term[:len(term)-1], 64)
		if err != nil {
			return term
		} else if term[len(term)-1] == 'w' {
			count *= 7
		}
		return strconv.FormatFloat(24*count, 'f', -1, 64) + "h"
	})
}

// ParseDuration is [time.ParseDuration] that also takes days of 24 hours, as in 90d, and weeks.
func ParseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(inHours(strings.TrimSpace(text)))
	if err != nil {
		return 0, errors.New(`give it in w, d, h, m or s, such as "90d"`)
	}
	return duration, nil
}

// AllowDays makes a set's durations take what [ParseDuration] does.
func AllowDays(set *pflag.FlagSet) {
	set.VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() == "duration" {
			if flag.Value = (withDays{flag.Value}); flag.DefValue == "0s" {
				flag.DefValue = "0" // which help leaves out
			}
		}
	})
}

type withDays struct{ pflag.Value }

func (w withDays) Set(text string) error {
	duration, err := ParseDuration(text)
	if err != nil {
		return err
	}
	return w.Value.Set(duration.String())
}
