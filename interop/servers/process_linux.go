package servers

import "syscall"

// dieWithParent leaves no server behind when a test binary is killed or times out.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
