package filter

import (
	"fmt"
	"slices"
	"strings"
)

// checkSatisfiable refuses clauses that surely cannot all hold. It never refuses ones
// that can, and does not find every contradiction.
func checkSatisfiable(clauses []clause) error {
	for i, a := range clauses {
		for j, b := range clauses {
			if i != j && excludes(a, b) {
				return fmt.Errorf("it can never match, since where[%d] and where[%d] cannot both hold", min(i, j), max(i, j))
			}
		}
		possible := func(operand scalar) bool {
			return !slices.ContainsFunc(clauses, func(b clause) bool { return slices.Equal(a.path, b.path) && !b.allowsEqualOf(operand) })
		}
		if a.op == "in" && !slices.ContainsFunc(a.operands, possible) {
			return fmt.Errorf("it can never match, since other clauses rule out all that where[%d] allows", i)
		}
	}
	return nil
}

func excludes(a, b clause) bool {
	if len(b.path) < len(a.path) || !slices.Equal(a.path, b.path[:len(a.path)]) || b.wantsAbsence() {
		return false
	}
	x, y := a.operands[0], b.operands[0]
	switch {
	case a.wantsAbsence():
		return true
	case len(b.path) > len(a.path):
		return a.op != "exists" && a.op != "!="
	case a.op == "starts_with" && b.op == "starts_with":
		return !strings.HasPrefix(x.text, y.text) && !strings.HasPrefix(y.text, x.text)
	case a.op[0] == '>' && b.op[0] == '<' && x.numeric == y.numeric:
		return !a.holdsFor(y) || !b.holdsFor(x)
	}
	return false
}

// allowsEqualOf reports whether the clause may hold for some field that equals the operand.
func (c clause) allowsEqualOf(operand scalar) bool {
	if c.holdsFor(operand) {
		return true
	}
	if operand.kind == jsonString {
		number := operand
		number.kind = jsonNumber
		return operand.numeric && c.holdsFor(number)
	}
	// A number also equals strings of many spellings, so a clause on text may hold for one.
	own := c.operands[0]
	onText := c.op == "starts_with" || own.kind == jsonString && (c.op == "!=" || c.op != "in" && !own.numeric)
	return operand.kind == jsonNumber && onText
}
