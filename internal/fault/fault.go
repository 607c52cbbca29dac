// Package fault gives an error its exit status and the hints that mend it.
package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// Status is an exit status of cdc.
type Status int

// The exit statuses. Scripts rely on them, so their numbers never change.
const (
	Failed      Status = 1   // the source or the disk failed
	Usage       Status = 2   // wrong usage or set-up
	NeedsAllow  Status = 3   // stopped at a change that needs --allow
	Continuity  Status = 4   // continuity lost or journal damaged
	Refused     Status = 5   // acknowledgement or input line refused
	Busy        Status = 6   // capture busy
	Destination Status = 7   // the --exec command or a destination failed
	CheckFailed Status = 8   // a status check failed
	PipeClosed  Status = 141 // the reader closed the pipe
)

// Error is a failure that the user can act on.
type Error struct {
	Status Status
	Hints  []string

	cause     error
	transient bool
}

// New formats an error as fmt.Errorf does, and gives it an exit status.
func New(status Status, format string, args ...any) *Error {
	return &Error{Status: status, cause: fmt.Errorf(format, args...)}
}

// Transient marks a failure of the source that another attempt may get past.
func Transient(format string, args ...any) *Error {
	err := New(Failed, format, args...)
	err.transient = true
	return err
}

// Hint adds a way out, at best a command to paste.
func (e *Error) Hint(format string, args ...any) *Error {
	e.Hints = append(e.Hints, fmt.Sprintf(format, args...))
	return e
}

func (e *Error) Error() string { return Message(e.cause) }
func (e *Error) Unwrap() error { return e.cause }

// StatusOf returns the exit status for err: 0 for nil, and Failed for an error without one.
func StatusOf(err error) Status {
	if err == nil {
		return 0
	}
	if known, ok := describe(err); ok {
		return known.Status
	}
	return Failed
}

// HintsOf returns the hints that err carries.
func HintsOf(err error) []string {
	if known, ok := describe(err); ok {
		return known.Hints
	}
	return nil
}

// describe finds the Error in err. A file that is closed to the user gets one here, since any access may meet it and no retry mends it.
func describe(err error) (*Error, bool) {
	known, ok := errors.AsType[*Error](err)
	if denied, isFile := errors.AsType[*fs.PathError](err); !ok && isFile && errors.Is(denied, fs.ErrPermission) {
		return New(Usage, "%w", err).Hint("run cdc as the user who owns that directory, or name another: captures are kept in --dir, or CDC_DIR"), true
	}
	return known, ok
}

// IsTransient reports whether err was made by Transient.
func IsTransient(err error) bool {
	known, ok := errors.AsType[*Error](err)
	return ok && known.transient
}

// Several is a list of faults found together, each reported on its own line.
// The first gives the exit status.
type Several []error

// Join returns the errors that are not nil as Several, or nil if there are none.
func Join(errs ...error) error {
	var all Several
	for _, err := range errs {
		all = append(all, Split(err)...)
	}
	if all == nil {
		return nil
	}
	return all
}

// Split undoes Join.
func Split(err error) []error {
	if err == nil {
		return nil
	}
	if several, ok := errors.AsType[Several](err); ok {
		return several
	}
	return []error{err}
}

func (s Several) Error() string   { return Message(errors.Join(s...)) }
func (s Several) Unwrap() []error { return s }

// Message is err's text, with a semicolon where errors.Join breaks the line. A line break in a user's text stays.
func Message(err error) string {
	text := err.Error()
	if inner := errors.Unwrap(err); inner != nil {
		return strings.Replace(text, inner.Error(), Message(inner), 1)
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, inner := range joined.Unwrap() {
			text = strings.Replace(text, inner.Error()+"\n", inner.Error()+"; ", 1)
			text = strings.Replace(text, inner.Error(), Message(inner), 1)
		}
	}
	return text
}
