//go:build !amd64

package decode

const hasVectors = false

func vectorValues(_ *marks, _ *localZone, _ *keyChain, previous *key, _ *byte, _ int) (last *key, size, found int) {
	return previous, 0, 0
}
