//go:build !linux

// Package child keeps the programs that a test starts from outliving it.
package child

import "syscall"

// EndWithParent does nothing: only Linux can stop a program when its parent is killed.
func EndWithParent(*syscall.SysProcAttr) {}
