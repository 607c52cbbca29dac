package console

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"cdc/internal/fault"
)

// levelNote lies between what only a terminal shows and a warning.
const levelNote = slog.LevelInfo + 2

const hintsKey = "hints"

// SetUp directs messages to standard error, as lines for people or as JSON for services.
func SetUp(asJSON, verbose bool) {
	level := levelNote
	switch {
	case verbose:
		level = slog.LevelDebug
	case IsTerminal(os.Stderr):
		level = slog.LevelInfo
	}
	var handler slog.Handler = lineHandler{level}
	if asJSON {
		handler = slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level, ReplaceAttr: nameNoteLevel})
	}
	slog.SetDefault(slog.New(handler))
}

// Debug is shown with --verbose.
func Debug(message string) { log(slog.LevelDebug, message, nil) }

// Info is shown on a terminal and with --verbose.
func Info(message string, hints ...string) { log(slog.LevelInfo, message, hints) }

// Note is always shown: keep it for a first run, or for what the user asked to be told.
func Note(message string, hints ...string) { log(levelNote, message, hints) }

// Warn is always shown.
func Warn(message string, hints ...string) { log(slog.LevelWarn, message, hints) }

// Error reports each fault in err with its hints, and once, though capture and delivery may both have met it.
func Error(err error) {
	told := map[string]bool{}
	for _, one := range fault.Split(err) {
		if message := WithoutPasswords(fault.Message(one)); !told[message] {
			told[message] = true
			log(slog.LevelError, message, fault.HintsOf(one))
		}
	}
}

func log(level slog.Level, message string, hints []string) {
	var attrs []slog.Attr
	if len(hints) > 0 {
		attrs = append(attrs, slog.Any(hintsKey, hints))
	}
	slog.LogAttrs(context.Background(), level, message, attrs...)
}

func nameNoteLevel(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.LevelKey && attr.Value.Any() == levelNote {
		return slog.Any(slog.LevelKey, slog.LevelInfo)
	}
	return attr
}

// lineHandler prints "cdc: warning: …" and a "cdc: hint: …" line for each hint.
type lineHandler struct{ level slog.Level }

func (h lineHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }
func (h lineHandler) WithAttrs([]slog.Attr) slog.Handler               { return h }
func (h lineHandler) WithGroup(string) slog.Handler                    { return h }

func (h lineHandler) Handle(_ context.Context, record slog.Record) error {
	label := map[slog.Level]string{slog.LevelDebug: "debug: ", slog.LevelWarn: "warning: ", slog.LevelError: "error: "}[record.Level]
	var lines strings.Builder
	fmt.Fprintf(&lines, "cdc: %s%s\n", label, Printable(record.Message))
	for attr := range record.Attrs {
		hints, _ := attr.Value.Any().([]string)
		for _, hint := range hints {
			fmt.Fprintf(&lines, "cdc: hint: %s\n", Printable(hint))
		}
	}
	_, err := os.Stderr.WriteString(lines.String())
	return err
}
