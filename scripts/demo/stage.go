package main

import (
	"fmt"
	"io"
	"os/exec"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// stage shows steps and runs them. After a step fails it does nothing, and err tells why.
type stage struct {
	out         io.Writer
	dir, binary string
	db          *dbtest.Database
	err         error
}

func (s *stage) show(format, text string) bool {
	if s.err == nil {
		_, s.err = fmt.Fprintf(s.out, format, text)
	}
	return s.err == nil
}

func (s *stage) say(text string) { s.show("\n# %s\n", text) }

func (s *stage) sql(statements ...string) {
	for _, statement := range statements {
		if s.show("sql> %s;\n", statement) {
			s.err = s.db.Run(statement)
		}
	}
}

func (s *stage) shell(wantStatus int, line string) {
	if !s.show("$ %s\n", line) {
		return
	}
	cmd := exec.Command("sh", "-c", line)
	cmd.Dir, cmd.Env = s.dir, cdctest.Environ(s.binary, s.dir)
	cmd.Stdout, cmd.Stderr = s.out, s.out
	err := cmd.Run()
	if status := cmd.ProcessState.ExitCode(); status != wantStatus {
		s.err = fmt.Errorf("%s: want status %d, got %d (%v)", line, wantStatus, status, err)
	}
}
