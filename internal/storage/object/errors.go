package object

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"

	"serac/internal/base/reword"
	"serac/internal/storage/dial"
)

var (
	// ErrChanged means that an object was replaced after it was described.
	ErrChanged = errors.New("was replaced while it was being read")
	// ErrNoCredentials is matched by the error of a call that was not sent for lack of them.
	ErrNoCredentials = errors.New("there are no credentials")
)

// Refusal is an error that trying again will not change.
func Refusal(at Address, format string, args ...any) error {
	return reword.Error(fs.ErrPermission, at.URL+": "+fmt.Sprintf(format, args...))
}

// NoCredentials is a refusal that matches ErrNoCredentials.
func NoCredentials(at Address, message string) error {
	return reword.Error(errors.Join(ErrNoCredentials, fs.ErrPermission), at.URL+": "+message)
}

// Unreached explains a request that got no answer. It leaves out the request's URL, which may hold a secret.
func Unreached(at Address, err error) error {
	for failed, ok := errors.AsType[*url.Error](err); ok; failed, ok = errors.AsType[*url.Error](err) {
		err = failed.Err
	}
	if reason := dial.Distrust(err); reason != "" {
		return Refusal(at, "the store's %s", reason)
	}
	return fmt.Errorf("%s: cannot reach the store: %w", at.URL, err)
}

// Answered gives a status the meaning that it has in every store. keys names what to check after a refusal.
func Answered(at Address, status int, reason, keys string) error {
	switch {
	case status == http.StatusNotFound:
		return fmt.Errorf("%s: %w", at.URL, fs.ErrNotExist)
	case status == http.StatusPreconditionFailed, status == http.StatusRequestedRangeNotSatisfiable:
		return Changed(at)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return Refusal(at, "the store refuses access (%s); check %s", reason, keys)
	case status/100 == 3:
		return Refusal(at, "the store answers with a redirect (%d), which Serac does not follow; give the store's own address and region", status)
	}
	return fmt.Errorf("%s: the store answers %d %s", at.URL, status, reason)
}

// Changed is ErrChanged, for an address.
func Changed(at Address) error { return fmt.Errorf("%s %w", at.URL, ErrChanged) }

// Missing reports whether the store said that there is no such object.
func Missing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// Final reports whether trying again cannot help.
func Final(err error) bool { return errors.Is(err, fs.ErrPermission) }
