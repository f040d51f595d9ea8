package dbtest

import "syscall"

// endWithParent stops a program even if the test is killed.
func endWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGQUIT }
