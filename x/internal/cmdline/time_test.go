package cmdline

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	for want, texts := range map[string][]string{
		"2026-01-02T00:00:00Z": {"2026-01-02", " 2026-01-02\r\n", "2026-01-02Z", "2026-01-02 utc", "2026-01-01T19:00-05:00"},
		"2026-01-02T09:04:00Z": {
			"2026-01-02T09:04:00Z", "2026-01-02t09:04:00z", "2026-01-02 09:04Z", "2026-01-02  9:04 UTC", "2026-01-02\u00a009:04:00 GMT",
			"2026-01-02 10:04 +01:00", "2026-01-02 10:04:00 +0100", "2026-01-02 10:04:00+01", "2026-01-02T14:34+05:30",
		},
		"2026-01-02T09:04:05.000000006Z": {"2026-01-02T09:04:05.000000006Z", "2026-01-02T09:04:05,000000006+00:00"},
	} {
		for _, text := range texts {
			var flag Time
			require.NoError(t, flag.Set(text), text)
			require.Equal(t, want, flag.String(), text)
		}
	}
}

func TestAmbiguousTimesAreRefused(t *testing.T) {
	for reason, texts := range map[string][]string{
		"such as 2026-01-02":  {"", "01/02/2026", "02-01-2026", "2026", "20260102", "1767312000", "15:04", "15:04Z", "yesterday", "1h", "2026-01-02 15:04 CST", "2026-01-02 3:04 PM UTC", "2026-01-02T15:04+24:00"},
		"needs its zone":      {"2026-01-02T15:04:05", "2026-01-02 15:04"},
		"needs a time of day": {"2026-01-02-15", "2026-01-02 +01:00"},
		"no such date":        {"2026-02-30", "2026-13-01", "2026-01-02T24:00Z"},
		"between 1970":        {"0001-01-01", "9999-12-31"},
	} {
		for _, text := range texts {
			_, err := ParseTime(text)
			require.ErrorContains(t, err, reason, text)
		}
	}
}
