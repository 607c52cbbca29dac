package console

import (
	"io"
	"slices"
	"strings"

	"github.com/goccy/go-json"
)

// WriteJSONLine writes a report for programs.
func WriteJSONLine[T any](out io.Writer, report T) error {
	line, err := json.MarshalWithOption(report, json.DisableHTMLEscape())
	if err != nil {
		return err
	}
	_, err = out.Write(append(line, '\n'))
	return err
}

// NullIfZero turns a zero value into JSON's null.
func NullIfZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// IfKnown shows a value that may be unknown, and nothing if it is.
func IfKnown[T any](value *T, show func(T) string) string {
	if value == nil {
		return ""
	}
	return show(*value)
}

// Labelled puts a label before a text, unless the text is empty.
func Labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return label + text
}

// InBrackets lists the details that are not empty, as " (psql, role app)".
func InBrackets(details ...string) string {
	details = slices.DeleteFunc(slices.Clone(details), func(detail string) bool { return detail == "" })
	if len(details) == 0 {
		return ""
	}
	return " (" + strings.Join(details, ", ") + ")"
}

// VisibleShellWord is ShellWord, but spells control characters in a form that is safe to show and still means them when pasted.
func VisibleShellWord(text string) string {
	if Printable(text) == text {
		return ShellWord(text)
	}
	return "$'" + Printable(strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text)) + "'"
}
