package catalog

import (
	"errors"
	"io/fs"
	"net/url"
	"strings"
)

var (
	// ErrNoTable means that the catalog answered and has no such table.
	ErrNoTable = errors.New("does not exist")
	// ErrTableExists means that the name is taken.
	ErrTableExists = errors.New("already exists")
	// ErrNoNamespace means that the catalog answered and has no such namespace.
	ErrNoNamespace = errors.New("does not exist")
	// ErrNamespaceExists means that the namespace is there already.
	ErrNamespaceExists = errors.New("already exists")
	// ErrConflict means that a commit surely did not land, because the table
	// changed after it was loaded. Other commit errors may leave the outcome open.
	ErrConflict = errors.New("another writer changed the table first")
	// ErrNotApplied is matched by the other errors of a commit that surely did not land.
	ErrNotApplied = errors.New("nothing was changed")
)

// NotApplied marks the error of a call that surely had no effect.
func NotApplied(err error) error { return unapplied{err} }

type unapplied struct{ error }

func (e unapplied) Unwrap() []error { return []error{e.error, ErrNotApplied} }

// Refusal returns an answer that trying again will not change.
func Refusal(message string) error { return refused{message} }

// Refused reports whether an error holds a Refusal.
func Refused(err error) bool { return errors.As(err, new(refused)) }

type refused struct{ message string }

func (r refused) Error() string      { return r.message }
func (refused) Is(target error) bool { return target == fs.ErrPermission || target == ErrNotApplied }

// WithoutSecrets cleans text from a server or a library, which may repeat what it was given.
func WithoutSecrets(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.NewReplacer(secret, "***", url.QueryEscape(secret), "***").Replace(text)
		}
	}
	return text
}
