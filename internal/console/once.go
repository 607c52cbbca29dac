package console

import "sync"

// Warnings remembers what a run has warned of, so that a cause that lasts is told once. The zero value is ready.
type Warnings struct{ told sync.Map }

// Once warns, unless this message has been given.
func (w *Warnings) Once(message string, hints ...string) { w.OnceAbout(message, message, hints...) }

// OnceAbout warns, unless a warning on this topic has been given. It is for a message that names only the first of many cases.
func (w *Warnings) OnceAbout(topic, message string, hints ...string) {
	if _, told := w.told.LoadOrStore(topic, true); !told {
		Warn(message, hints...)
	}
}
