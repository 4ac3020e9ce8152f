// Package reword gives an error other words.
package reword

// Error returns an error that matches a cause, and has only its own message.
func Error(cause error, message string) error { return reworded{cause, message} }

type reworded struct {
	cause   error
	message string
}

func (r reworded) Error() string { return r.message }
func (r reworded) Unwrap() error { return r.cause }
