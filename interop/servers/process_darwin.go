package servers

import "syscall"

// dieWithParent does nothing, since macOS has no such signal.
func dieWithParent(*syscall.SysProcAttr) {}
