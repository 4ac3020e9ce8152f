package filestore

import ()

// Hook wraps every storage and catalog call, so that a test can fail one before
// it acts, after it acts, or keep call and run it later. Calls are never nested.
// op is one of load, create, commit, drop, rename, list, read, write, stat and remove.
type Hook func(op, target string, call func() error) error

// Run makes a call through the hook, if there is one.
func (h Hook) Run(op, target string, call func() error) error {
	if h == nil {
		return call()
	}
	return h(op, target, call)
}

// Hooked is Run for a call with a result. The result is not touched after an
// error, because the hook may still be running the call.
func Hooked[T any](h Hook, op, target string, call func() (T, error)) (T, error) {
	result := new(T)
	err := h.Run(op, target, func() (err error) {
		*result, err = call()
		return err
	})
	if err != nil {
		var zero T
		return zero, err
	}
	return *result, nil
}
