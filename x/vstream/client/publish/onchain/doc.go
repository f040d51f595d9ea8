// Package onchain has no API. It holds the publisher's tests and example, which run the reference
// chain. Beside the publisher, "go mod tidy" in every importing module would load them, and
// with them ibc-go v10, which does not resolve on SDK v0.55.
package onchain
