package cmdline

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

const timeForms = "write a date in UTC, such as 2026-01-02, or a time with its zone, such as 2026-01-02T15:04:05Z or '2026-01-02 15:04 +01:00'"

// typedTime matches upper-case text. Its groups are the date, hour, minute, seconds, UTC's
// name, and the sign with the hours and the minutes of an offset.
var typedTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[T ](\d\d?):(\d\d)(:\d\d(?:[.,]\d{1,9})?)?)? ?(?:(Z|UTC|GMT)|([+-](?:[01]\d|2[0-3]))(?::?([0-5]\d))?)?$`)

// ParseTime reads RFC 3339 or a date in UTC, as people type them: in either letter case,
// with a space for the T, without seconds, or with "UTC" for the Z. It never guesses a
// zone, or the order of day and month. The result is in UTC, and is not the zero time.
func ParseTime(text string) (time.Time, error) {
	parts := typedTime.FindStringSubmatch(strings.ToUpper(strings.Join(strings.Fields(text), " ")))
	if parts == nil {
		return time.Time{}, errors.New("it is not a time with only one meaning: " + timeForms)
	}
	date, hour, minute, seconds, utc, zoneHours, zoneMinutes := parts[1], parts[2], parts[3], parts[4], parts[5], parts[6], parts[7]
	switch {
	case hour != "" && utc == "" && zoneHours == "":
		return time.Time{}, errors.New("a time of day needs its zone: add Z for UTC, or an offset such as +01:00")
	case hour == "" && zoneHours != "": // as likely an hour after a dash
		return time.Time{}, errors.New("an offset needs a time of day: " + timeForms)
	}
	t, err := time.Parse(time.RFC3339, fmt.Sprintf("%sT%02s:%02s%s%s:%02s", date, hour, minute, cmp.Or(seconds, ":00"), cmp.Or(zoneHours, "+00"), zoneMinutes))
	if err != nil {
		return time.Time{}, errors.New("there is no such date or time of day; the order is year-month-day")
	}
	if t.Before(time.Unix(0, 0)) || t.After(time.Unix(0, math.MaxInt64)) {
		return time.Time{}, errors.New("a block's time lies between 1970 and April 2262")
	}
	return t.UTC(), nil
}

// Time is a flag's value that [ParseTime] reads. It is the zero time until it is set.
type Time struct{ time.Time }

// Set implements pflag.Value.
func (t *Time) Set(text string) (err error) {
	t.Time, err = ParseTime(text)
	return err
}

// String implements pflag.Value.
func (t *Time) String() string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339Nano)
}

// Type implements pflag.Value.
func (*Time) Type() string { return "time" }
