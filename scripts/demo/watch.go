package main

import (
	"bufio"
	"errors"
	"io"
	"os/exec"
	"strings"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func watchTour(s *stage) error {
	server, err := dbtest.StartPostgres()
	if err != nil {
		return err
	}
	defer server.Close()
	s.db = server.Admin

	s.say("An ordinary database. REPLICA IDENTITY FULL has the server log a row's old values; the second table has no key.")
	s.sql("CREATE TABLE users (id int PRIMARY KEY, name text, plan text)", "ALTER TABLE users REPLICA IDENTITY FULL", "CREATE TABLE visits (page text)")
	s.say("watch needs nothing made for it. Meanwhile, the application writes.")
	s.during("cdc watch --dsn "+s.db.DSN()+" --format diff --limit 4",
		"INSERT INTO users VALUES (7, 'Ada', 'free'); INSERT INTO visits VALUES ('/signup')", "UPDATE users SET plan = 'paid'", "DELETE FROM users")
	s.say("It has stored nothing.")
	s.shell(0, "cdc status")
	return s.err
}

// during runs the statements once a command has printed its first line, and shows the rest of its output after them.
func (s *stage) during(line string, statements ...string) {
	if !s.show("$ %s\n", line) {
		return
	}
	cmd := exec.Command("sh", "-c", "exec "+line+" 2>&1")
	cmd.Dir, cmd.Env = s.dir, cdctest.Environ(s.binary, s.dir)
	pipe, err := cmd.StdoutPipe()
	if s.err = errors.Join(err, cmd.Start()); s.err != nil {
		return
	}
	output := bufio.NewReader(pipe)
	first, _ := output.ReadString('\n') // if there is none, Wait says why
	s.show("%s\n", strings.TrimSpace(first))
	if s.sql(statements...); s.err != nil {
		_ = cmd.Process.Kill()
	}
	_, err = io.Copy(s.out, output)
	s.err = errors.Join(s.err, err, cmd.Wait())
}
