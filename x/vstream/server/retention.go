package server

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const maxRetentionPrefixes = 256

// retention returns the time for each prefix, with the general one under the empty prefix.
func (c *Config) retention() map[string]time.Duration {
	all := map[string]time.Duration{"": c.Retention}
	maps.Copy(all, c.RetentionByPrefix)
	return all
}

// shortestRetention returns 0 if everything is kept.
func (c *Config) shortestRetention() (shortest time.Duration) {
	for _, retention := range c.retention() {
		if retention > 0 && (shortest == 0 || retention < shortest) {
			shortest = retention
		}
	}
	return shortest
}

func checkRetention(byPrefix map[string]time.Duration) error {
	if len(byPrefix) > maxRetentionPrefixes {
		return fmt.Errorf("prefix-retention has %d prefixes, and the limit is %d", len(byPrefix), maxRetentionPrefixes)
	}
	for prefix, retention := range byPrefix {
		if err := types.ValidatePrefix(prefix); err != nil {
			return fmt.Errorf("prefix-retention: %w", err)
		} else if prefix == "" || retention < 0 {
			return errors.New("prefix-retention needs a prefix, and a time that is not negative")
		}
	}
	return nil
}

// prefixRetention is a flag that takes PREFIX=TIME, any number of times.
type prefixRetention map[string]time.Duration

func (*prefixRetention) Type() string               { return "PREFIX=TIME" }
func (p *prefixRetention) String() string           { return strings.Join(p.GetSlice(), ",") }
func (p *prefixRetention) Append(text string) error { return p.Set(text) }

func (p *prefixRetention) Set(text string) error {
	prefix, given, found := strings.Cut(text, "=")
	if prefix = strings.TrimSpace(prefix); !found {
		return errors.New("write it as PREFIX=TIME, such as ticker/=7d")
	}
	if _, repeated := (*p)[prefix]; repeated {
		return errors.New("that prefix is given twice")
	}
	retention, err := cmdline.ParseDuration(given)
	if err != nil {
		return err
	}
	if *p == nil {
		*p = prefixRetention{}
	}
	(*p)[prefix] = retention
	return nil
}

func (p *prefixRetention) Replace(texts []string) (err error) {
	*p = nil
	for _, text := range texts {
		err = errors.Join(err, p.Set(text))
	}
	return err
}

func (p *prefixRetention) GetSlice() (texts []string) {
	for _, prefix := range slices.Sorted(maps.Keys(*p)) {
		texts = append(texts, prefix+"="+(*p)[prefix].String())
	}
	return texts
}
