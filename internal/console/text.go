// Package console writes what people read: messages on standard error, and users' text made safe to show or paste.
package console

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// IsTerminal reports whether a person is watching the file.
func IsTerminal(file *os.File) bool {
	return term.IsTerminal(int(file.Fd()))
}

// Printable escapes control characters, so that a name or a value cannot steer the terminal or forge a line.
func Printable(text string) string {
	var safe strings.Builder
	for _, char := range text {
		if unicode.IsGraphic(char) {
			safe.WriteRune(char)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(char), "'"))
		}
	}
	return safe.String()
}

// passwords match the ways in which a DSN holds one; the two groups are what stands around it.
var passwords = []*regexp.Regexp{
	regexp.MustCompile(`(://[^\s:/@]*:)\S+(@)`),
	regexp.MustCompile(`(:)[^\s/]\S*(@(?:tcp[46]?\(|unix\(|/))`),
	regexp.MustCompile(`(?i)(password\s*=\s*)(?:'(?:\\.|[^'])*'|[^\s&]+)()`),
}

// WithoutPasswords hides the password of a DSN that was given where something else belongs, and is being quoted back.
func WithoutPasswords(text string) string {
	for _, password := range passwords {
		text = password.ReplaceAllString(text, "${1}***${2}")
	}
	return text
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// ShellWord quotes text for a command that the user will paste.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
