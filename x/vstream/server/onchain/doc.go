// Package onchain has no API. It holds the server's example, which runs the reference chain,
// out of the way of an importing module's "go mod tidy".
package onchain
