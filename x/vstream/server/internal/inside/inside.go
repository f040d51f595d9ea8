// Package inside lets the server's own benchmarks reach what it does not export.
package inside

import "github.com/vstream-zone/vstream/x/vstream/server/internal/archive"

// Archive returns the archive of a *server.Server. The package server sets it.
var Archive func(server any) *archive.Archive
