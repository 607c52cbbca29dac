package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// A guide is a transcript: console blocks of "$ command" lines, each followed by what it prints on a terminal.
// In that output "…" stands for anything, and a last line "^C" interrupts the command. Comments give what a reader brings along:
//
//	<!-- first: SCRIPT -->      runs at once
//	<!-- meanwhile: SCRIPT -->  runs when the next command that is interrupted has printed a line
//	<!-- needs: NAME -->        a program that scripts/test --all installs
//	<!-- through: COMMAND -->   what later commands print goes through this, and so not to a terminal
var guidePart = regexp.MustCompile("(?s)```console\n(.*?)```|<!-- (first|meanwhile|needs|through): (.*?) -->")

// shopTables are what $SHOP, a PostgreSQL database, and $OLD, a MariaDB one, begin with.
var shopTables = []string{
	"CREATE TABLE users (id int PRIMARY KEY, email varchar(100), plan varchar(20))",
	"CREATE TABLE orders (id int PRIMARY KEY, customer int, status varchar(20), total numeric(10,2))",
	"INSERT INTO users VALUES (1, 'one@example.com', 'free'), (2, 'two@example.com', 'free'), (3, 'three@example.com', 'paid')",
	"INSERT INTO orders VALUES (1, 1, 'paid', 19.90), (2, 1, 'new', 5.00), (3, 2, 'new', 42.50)",
}

func TestGuidesShowWhatTheirCommandsPrint(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../../docs/guides/*.md")
	if len(pages) == 0 {
		t.Fatal("found no guides:", err)
	}
	for _, page := range append(pages, "../../README.md", "../../docs/wal2json.md", "../../docs/debezium.md", "../../docs/log.md", "../../docs/masking.md") {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(page)
			dbtest.Must(t, err)
			reader, commands := newGuideReader(t, string(text)), 0
			for _, part := range guidePart.FindAllStringSubmatch(string(text), -1) {
				switch part[2] {
				case "first":
					reader.Shell(part[3]).Want(0)
				case "meanwhile":
					reader.meanwhile = part[3]
				case "through":
					reader.through = part[3]
				case "":
					for _, step := range strings.Split("\n"+part[1], "\n$ ")[1:] {
						reader.follow(splitStep(step))
						commands++
					}
				}
			}
			if commands == 0 {
				t.Error("the page shows no command with its output")
			}
		})
	}
}

// splitStep parts a command, which goes on after a backslash or a pipe, from its output.
func splitStep(step string) (command, output string) {
	end := regexp.MustCompile(`[^\\|]\n`).FindStringIndex(step + "\n")[0] + 1
	return step[:end], strings.TrimSpace(step[end:])
}

// guideReader types a guide's commands.
type guideReader struct {
	*cdctest.CDC
	t         *testing.T
	hosts     []string // pairs of a server's address and its name in the guides
	meanwhile string
	through   string
}

// newGuideReader starts the servers whose variables the page uses.
func newGuideReader(t *testing.T, page string) *guideReader {
	r := &guideReader{CDC: cdctest.New(t), t: t}
	psql, err := dbtest.PostgresProgram("psql")
	dbtest.Must(t, err)
	path := filepath.Dir(cdctest.Binary(t)) + ":" + filepath.Dir(psql) + ":" + os.Getenv("PATH")
	for _, part := range guidePart.FindAllStringSubmatch(page, -1) {
		if part[2] == "needs" {
			dbtest.OnlyWithAll(t, "it needs "+part[3])
			programs, err := dbtest.Installed(part[3] + "/bin")
			dbtest.Must(t, err)
			path += ":" + programs
		}
	}
	r.Env = append(r.Env, "PATH="+path, "TZ=UTC", "TERM=dumb", "PAGER=cat", "LC_ALL=C.UTF-8")

	postgres := dbtest.NewPostgres(t) // the guides name their databases and slots
	postgres.Admin.Exec(t, "CREATE DATABASE shop", "CREATE DATABASE copy")
	for variable, name := range map[string]string{"SHOP": "shop", "COPY": "copy"} {
		db, err := postgres.Open(name)
		dbtest.Must(t, err)
		if name == "shop" {
			db.Exec(t, shopTables...)
		}
		r.Env = append(r.Env, variable+"="+db.DSN())
	}
	r.hosts = []string{postgres.Addr(), "db:5432"}
	if strings.Contains(page, "$OLD") {
		r.startMariaDB()
	}
	if strings.Contains(page, "$KAFKA") {
		cluster, err := kfake.NewCluster()
		dbtest.Must(t, err)
		t.Cleanup(cluster.Close)
		r.Env = append(r.Env, "KAFKA="+cluster.ListenAddrs()[0])
	}
	return r
}

// startMariaDB also tells the mariadb client where it is.
func (r *guideReader) startMariaDB() {
	server := dbtest.NewBinlog(r.t, dbtest.MariaDB)
	server.Admin.Exec(r.t, "CREATE DATABASE shop")
	db, err := server.Open("shop")
	dbtest.Must(r.t, err)
	db.Exec(r.t, shopTables...)
	host, port, _ := strings.Cut(server.Addr(), ":")
	dbtest.Must(r.t, os.WriteFile(r.Home+"/.my.cnf", []byte("[client]\nuser=root\nhost="+host+"\nport="+port+"\n"), 0o600))
	r.Env = append(r.Env, "OLD="+db.DSN())
	r.hosts = append(r.hosts, server.Addr(), "old:3306")
}

// follow runs a command on a terminal, and compares all that it prints. It must succeed unless it is interrupted.
func (r *guideReader) follow(command, want string) {
	r.t.Helper()
	pattern := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(steady(strings.TrimSuffix(want, "^C"))), "…", ".*") + `$`)
	if r.through != "" {
		command = "{ " + command + "\n} 2>&1 | " + r.through
	}
	shell := exec.Command("bash", "-o", "pipefail", "-c", command)
	shell.Dir, shell.Env = r.Home, r.Env
	terminal := cdctest.StartOnTerminal(r.t, shell)
	limit := time.AfterFunc(cdctest.Patience, func() { _ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) })
	defer limit.Stop()

	var printed string
	names := strings.NewReplacer(append(r.hosts, r.Dir, "~/.local/state/cdc", r.Home+"/", "/srv/")...)
	interrupt := strings.HasSuffix(want, "^C")
	for screen := bufio.NewScanner(terminal); screen.Scan(); {
		if printed == "" && interrupt {
			r.Shell(r.meanwhile).Want(0)
		}
		printed += names.Replace(colour.ReplaceAllString(screen.Text(), "")) + "\n"
		if interrupt && pattern.MatchString(steady(printed)) {
			_ = syscall.Kill(-shell.Process.Pid, syscall.SIGINT) // it may have ended
		}
	}
	err := shell.Wait()
	if !pattern.MatchString(steady(printed)) || err != nil && !interrupt {
		r.t.Fatalf("$ %s\nended with %v and printed:\n%s\nThe guide shows:\n%s", command, err, printed, want)
	}
}

var (
	colour = regexp.MustCompile("\x1b\\[[0-9;]*m")
	// changing matches what differs from run to run: dates, times, positions, ids, transactions, versions, durations and sizes.
	changing = regexp.MustCompile(`\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(\.\d+)?|\b[0-9A-F]+/[0-9A-F]+\b|\b\w{16}-\d{12}(:\w+)?|[0-9a-fA-F]{10,}|` +
		`(transaction|xid|txn|txId"?:|TransactionId"?:|lsn"?:|pid|PostgreSQL|MariaDB) ?[\d.]+|\b[\d.]+ ?(ms|s|[KMG]?i?B)\b`)
	messages = regexp.MustCompile(`(?m)(^cdc: .*\n)+`)
	progress = regexp.MustCompile(`(?m)^cdc: (read|waiting for) .*\n`) // said only if it takes long enough
)

// steady leaves of an output what is the same in each run. Reading and writing overlap, so their messages come in any order.
func steady(output string) string {
	output = messages.ReplaceAllStringFunc(changing.ReplaceAllString(progress.ReplaceAllString(output+"\n", ""), "#"), func(lines string) string {
		return strings.Join(slices.Sorted(strings.Lines(lines)), "")
	})
	return strings.Join(strings.Fields(output), " ")
}
