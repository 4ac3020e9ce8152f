package decode

import "golang.org/x/sys/cpu"

var hasVectors = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2

//go:noescape
func vectorValues(m *marks, zone *localZone, chain *keyChain, previous *key, text *byte, row int) (last *key, size, found int)
