package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/tabwriter"
)

// target is the range that a figure should fall in.
type target struct {
	text      string
	low, high float64
}

// noTarget marks a figure that is given for context.
var noTarget target

func atLeast(low float64) target { return target{fmt.Sprintf("at least %g", low), low, math.Inf(1)} }

func atMost(high float64) target { return target{fmt.Sprintf("at most %g", high), math.Inf(-1), high} }

func between(low, high float64) target { return target{fmt.Sprintf("%g to %g", low, high), low, high} }

type figure struct {
	name   string
	value  float64
	target target
}

func (f figure) verdict() string {
	switch {
	case f.target == noTarget:
		return ""
	case f.target.low <= f.value && f.value <= f.target.high:
		return "met"
	}
	return "missed"
}

// report holds the figures of one run, in the order they were measured.
type report struct{ figures []figure }

// add records a figure. Its name starts with its suite's, and ends with its unit if it has one.
func (r *report) add(name string, value float64, t target) {
	r.figures = append(r.figures, figure{name, value, t})
}

func (r *report) print(w io.Writer) error {
	var rows strings.Builder
	rows.WriteString("FIGURE\tVALUE\tTARGET\t\n")
	for _, f := range r.figures {
		decimals := 2
		if math.Abs(f.value) >= 100 {
			decimals = 0
		}
		fmt.Fprintf(&rows, "%s\t%s\t%s\t%s\n", f.name, strconv.FormatFloat(f.value, 'f', decimals, 64), f.target.text, f.verdict())
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	if _, err := io.WriteString(table, rows.String()); err != nil {
		return err
	}
	return table.Flush()
}

// save replaces the file, so it never mixes the figures of two runs.
func (r *report) save(path string) error {
	values := make(map[string]float64, len(r.figures))
	for _, f := range r.figures {
		values[f.name] = f.value
	}
	raw, err := json.MarshalIndent(values, "", "  ")
	if err != nil {
		return fmt.Errorf("encoding the figures: %w", err)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return os.WriteFile(path, append(raw, '\n'), 0o600)
}
