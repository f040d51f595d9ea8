// Package filter selects entries by stream, kind and content. The stream server, the
// reader and listeners all use its one [Matcher], so they agree on every entry.
//
// The JSON form of a [Filter] is
//
//	{"streams": ["oracle/price/atom"], "prefixes": ["dex/"], "kinds": ["update"],
//	 "where": [{"field": "bid.price", "op": ">=", "value": 10}]}
//
// An entry matches if a stream or a prefix names its stream, its kind is listed (or
// none is), and every clause holds. The rules below are a contract: testdata/cases.json
// has them as cases, for implementations in other languages.
//
// # Values
//
// Clauses read the entry's value as one JSON text (RFC 8259) in UTF-8, without a byte
// order mark, with arrays and objects nested at most 128 deep. On any other value no
// clause holds. Of an object's repeated keys the last counts, and an escaped surrogate
// without its pair is U+FFFD.
//
// # Fields
//
// A field is keys joined by dots, with `\.`, `\\`, `\[`, `\$` and `\*` for those characters
// in a key. On an array, a key in plain decimal (0, 12, never 012) is an index. The field
// "." is the whole value. Where the field is absent, only exists with false holds.
//
// # Numbers
//
// Numbers are compared as exact decimals of any length, never as floats: 10, 10.0 and
// 1e1 are equal, as are 0 and -0. A numeric string is one whose whole text is a JSON
// number: "10" and "-1.5e3", but not "+1", "01", ".5" or " 1".
//
// Nothing is expanded, so the cost is linear in the text. A number is reduced to its
// sign, its digits without leading or trailing zeros, and the place of its decimal
// point; those are compared in the order sign, place, digits. An exponent may have 15
// digits, leading zeros apart, which keeps the place exact in a float64. With more, a
// string is not numeric, a number in a value is equal to nothing and has no order, and
// a number in a clause is refused.
//
// # Operators
//
//   - == takes a number, a string, true, false or null. A number equals a number or a
//     numeric string of the same value. Two strings are equal only if their text is, so
//     "10" is not "10.0". An array or an object equals nothing.
//   - != holds where the field is present and == does not hold.
//   - in takes an array of 1 to 256 such operands, and holds if == does for any.
//   - < <= > >= with a number or a numeric string compare by value, and hold only for
//     numbers and numeric strings. With any other string they compare code points (the
//     order of UTF-8 bytes), and hold only for strings.
//   - starts_with takes a string, and holds only for strings.
//   - exists takes true, the default, or false. A field that is null exists.
//
// # Refusals
//
// [Compile] refuses what is malformed or past a limit, and these filters that can never
// match: a name in the namespace vstream, whose journal does not list itself; on one
// field, bounds that leave no room, prefixes that conflict, or an == or in whose every
// operand another clause rules out; and a clause that needs a field at or below one that
// must be absent, or below one that must be a scalar.
//
// [CompileStrict], through which every new filter goes, also refuses what is likely a
// mistake: an address with capitals; a field with a bare [, a first key $ or a key *; and
// a bound such as ".5" or "1,000", which would be compared as text.
package filter
