// Package child keeps the programs that a test starts from outliving it.
package child

import "syscall"

// EndWithParent stops a program even if the test is killed.
func EndWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGQUIT }
