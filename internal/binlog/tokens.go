package binlog

import "strings"

// The bits of sql_mode that change how text is split.
const (
	ansiQuotes         = 1 << 2
	noBackslashEscapes = 1 << 20
)

type tokenKind byte

const (
	endToken    tokenKind = iota
	wordToken             // a keyword, a bare name or a number's digits
	nameToken             // a quoted name
	stringToken           // its text is as written, without the outer quotes
	signToken             // one character of any other kind
)

type token struct {
	kind tokenKind
	text string
}

// is reports whether the token is one of these keywords or signs.
func (t token) is(words ...string) bool {
	for _, word := range words {
		if (t.kind == wordToken || t.kind == signToken) && strings.EqualFold(t.text, word) {
			return true
		}
	}
	return false
}

func (t token) isName() bool { return t.kind == wordToken || t.kind == nameToken }

// tokens splits SQL, one token ahead. A copy of it is a bookmark.
type tokens struct {
	rest    string
	sqlMode uint64
	inCode  bool // inside a comment such as /*!50100 … */, which the server runs
	ahead   token
}

func newTokens(text string, sqlMode uint64) tokens {
	t := tokens{rest: text, sqlMode: sqlMode}
	t.next()
	return t
}

func (t *tokens) more() bool { return t.ahead.kind != endToken }

func (t *tokens) next() token {
	taken := t.ahead
	t.skipBlanks()
	t.ahead = t.scan()
	return taken
}

// accept takes these keywords, in this order, or takes nothing.
func (t *tokens) accept(words ...string) bool {
	trial := *t
	for _, word := range words {
		if !trial.next().is(word) {
			return false
		}
	}
	*t = trial
	return true
}

// skip takes any run of these keywords.
func (t *tokens) skip(words ...string) {
	for t.ahead.is(words...) {
		t.next()
	}
}

// skipPast takes all up to and including a keyword, and reports whether there was one.
func (t *tokens) skipPast(word string) bool {
	for t.more() {
		if t.next().is(word) {
			return true
		}
	}
	return false
}

func (t *tokens) skipBlanks() {
	for {
		t.rest = strings.TrimLeft(t.rest, " \t\r\n\f\v")
		switch rest := t.rest; {
		case strings.HasPrefix(rest, "/*!"), strings.HasPrefix(rest, "/*M!"):
			// The server has blanked the ! of any that it did not run.
			_, code, _ := strings.Cut(rest, "!")
			t.rest, t.inCode = strings.TrimLeft(code, "0123456789"), true
		case t.inCode && strings.HasPrefix(rest, "*/"):
			t.rest, t.inCode = rest[2:], false
		case strings.HasPrefix(rest, "/*"):
			_, t.rest, _ = strings.Cut(rest[2:], "*/")
		case strings.HasPrefix(rest, "#"), strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
			_, t.rest, _ = strings.Cut(rest, "\n")
		default:
			return
		}
	}
}

func (t *tokens) scan() token {
	if t.rest == "" {
		return token{}
	}
	switch quote := t.rest[:1]; {
	case quote == "`", quote == `"` && t.sqlMode&ansiQuotes != 0:
		return token{nameToken, strings.ReplaceAll(t.quoted(false), quote+quote, quote)}
	case quote == "'", quote == `"`:
		return token{stringToken, t.quoted(t.sqlMode&noBackslashEscapes == 0)}
	}
	size := 0
	for size < len(t.rest) && inWord(t.rest[size]) {
		size++
	}
	kind := wordToken
	if size == 0 {
		kind, size = signToken, 1
	}
	text := t.rest[:size]
	t.rest = t.rest[size:]
	return token{kind, text}
}

func inWord(char byte) bool {
	return char >= 0x80 || char == '_' || char == '$' || char-'0' <= 9 || char|0x20-'a' < 26
}

func (t *tokens) quoted(hasEscapes bool) string {
	text, quote := t.rest, t.rest[0]
	for at := 1; at < len(text); at++ {
		switch {
		case text[at] == '\\' && hasEscapes, text[at] == quote && at+1 < len(text) && text[at+1] == quote:
			at++
		case text[at] == quote:
			t.rest = text[at+1:]
			return text[1:at]
		}
	}
	t.rest = ""
	return text[1:]
}

// untilComma takes the tokens up to the next comma outside brackets, or up to a bracket that closes the list.
func (t *tokens) untilComma() (taken []token) {
	for depth := 0; t.more() && (depth > 0 || !t.ahead.is(",", ")")); {
		switch next := t.next(); {
		case next.is("("):
			if depth++; depth == 1 {
				taken = append(taken, next) // what the brackets hold is left out
			}
		case next.is(")"):
			depth--
		case depth == 0:
			taken = append(taken, next)
		}
	}
	return taken
}
