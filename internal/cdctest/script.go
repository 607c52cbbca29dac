package cdctest

import (
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"cdc/internal/dbtest"
)

// Scripts runs each testscript file in dir, with the real cdc on PATH and captures of its own.
// Beside testscript's commands there are:
//
//	exits STATUS PROGRAM ARG...   like exec, but wants this exit status
//	database ENGINE               makes an empty postgresql, mariadb or sqlite database, and sets
//	                              $DSN and $DB, a name that is also free for a slot
//	sql STATEMENT...              runs each statement there
//	query SELECT                  prints its rows, with | between the columns
func Scripts(t *testing.T, dir string) {
	t.Helper()
	binary := Binary(t)
	testscript.Run(t, testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, Environ(binary, env.WorkDir)...)
			env.Values[scriptKey{}] = &script{t: env.T().(testing.TB)}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":    command(2, (*script).exits),
			"database": command(1, (*script).database),
			"sql":      command(1, (*script).sql),
			"query":    command(1, (*script).query),
		},
	})
}

type scriptKey struct{}

type script struct {
	t  testing.TB
	db *dbtest.Database
}

func command(minArgs int, run func(*script, *testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < minArgs {
			ts.Fatalf("this command takes no ! and at least %d arguments", minArgs)
		}
		run(ts.Value(scriptKey{}).(*script), ts, args)
	}
}

func (*script) exits(ts *testscript.TestScript, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = ExitStatus(exit.ProcessState), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

func (s *script) database(ts *testscript.TestScript, args []string) {
	s.db = dbtest.Engine(args[0]).Database(s.t)
	ts.Setenv("DSN", s.db.DSN())
	ts.Setenv("DB", s.db.Name)
}

func (s *script) sql(ts *testscript.TestScript, args []string) { ts.Check(s.db.Run(args...)) }

func (s *script) query(ts *testscript.TestScript, args []string) {
	rows, err := s.db.Query(args[0])
	ts.Check(err)
	stdout := ts.Stdout()
	for _, row := range rows {
		_, err := stdout.Write([]byte(strings.Join(row, "|") + "\n"))
		ts.Check(err)
	}
}
