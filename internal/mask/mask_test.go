package mask_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

const users = "CREATE TABLE users (id int PRIMARY KEY, email varchar(60), plan varchar(20), city varchar(20))"

func TestEachRuleHoldsInCopiesNewRowsAndOldRows(t *testing.T) {
	eachWay(t, func(r *rig) {
		t := r.t
		r.source.Exec(t, "CREATE TABLE users (login varchar(40) PRIMARY KEY, card varchar(40), pin bigint NOT NULL, note text, plan varchar(9))",
			"INSERT INTO users VALUES ('topsecret-a', 'éß12topsecret', 1, 'topsecret', 'free'), ('topsecret-b', NULL, 2, NULL, 'free')")
		if r.engine == dbtest.PostgreSQL {
			r.source.Exec(t, "ALTER TABLE users REPLICA IDENTITY FULL")
		}
		events := r.capture(masks("users.login=hash", "USERS.Card = KEEP:4", "users.pin=null", "users.note=const:a=b, c")...).Want(0).Events()
		a, b := hashOf("topsecret-a"), hashOf("topsecret-b")
		want := []string{`upsert users card=éß12 login=` + a + ` note=a=b, c pin=\N plan=free`, `upsert users card=\N login=` + b + ` note=\N pin=\N plan=free`}
		if got := cdctest.Summaries(events); !slices.Equal(got, want) || events[0].After["pin"].TypeID != 25 {
			t.Fatalf("got %q, with pin as %d", got, events[0].After["pin"].TypeID)
		}

		r.source.Exec(t, "UPDATE users SET plan = 'paid', card = '9999topsecret' WHERE pin = 1", "DELETE FROM users WHERE pin = 2")
		events = r.capture().Want(0).Events() // a run that forgets the flags
		if len(events) != 2 || events[0].After["card"].String() != "9999" || events[0].KeyAfter["login"].String() != a || events[1].KeyBefore["login"].String() != b {
			t.Fatalf("got %q", cdctest.Summaries(events))
		}
		if !r.polls && events[0].Before["card"].String() != "éß12" {
			t.Fatalf("the old row is %v", events[0].Before)
		}
		r.run("snapshot", "-c", r.name, "--table", "users").Want(0)
		cdctest.WantAll(t, r.capture().Want(0).Stdout, a)
		r.run("status", "-c", r.name, "--format", "json")
		r.run("reset", "-c", r.name, "--resync", "--yes").Want(0)
		cdctest.WantAll(t, r.capture().Want(0).Stdout, a)
	})
}

func TestAMissingOrChangedKeyAndAWrongMaskAreRefused(t *testing.T) {
	twoWays(t, func(r *rig) {
		r.source.Exec(r.t, users, "INSERT INTO users VALUES (1, 'topsecret', 'free', 'Oslo')")
		withKey := func(value string, flags ...string) cdctest.Result {
			defer func(env []string) { r.cdc.Env = env }(r.cdc.Env)
			r.cdc.Env = append(slices.Clone(r.cdc.Env), "CDC_MASK_KEY="+value)
			return r.capture(flags...)
		}
		hashed := masks("users.email=hash")
		withKey("", hashed...).Want(2, "CDC_MASK_KEY is not set")
		withKey("short", hashed...).Want(2, "fewer than 16")
		r.capture(masks("users.mail=hash")...).Want(2, "--mask users.mail matches no")
		r.capture(masks("users.email=hash", "users.EMAIL=null")...).Want(2, "both hash and null")
		r.capture(masks("users.email=hash", "users.id=keep:1")...).Want(2, "can only be hash")
		withKey(key+"\r\n", hashed...).Want(0)

		r.source.Exec(r.t, "INSERT INTO users VALUES (2, 'topsecret2', 'free', 'Oslo')")
		withKey("").Want(2, "CDC_MASK_KEY is not set")
		withKey(key+"x").Want(2, "is not the key")
		r.capture(masks("users.town=null")...).Want(2, "matches no")
		cdctest.WantAll(r.t, r.capture(hashed...).Want(0).Stdout, hashOf("topsecret2"))
	})
}

func TestWhatIsNoMaskIsRefusedBeforeConnecting(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	for _, value := range []string{"", "users.email", "email=hash", "users.email=md5", "users.email=keep", "users.email=keep:-1", "users.email=const", "users.email=hash:x"} {
		cdc.Run("poll", "--dsn", filepath.Join(t.TempDir(), "none.db"), "--table", "users", "--mask", value).Want(2, "is not TABLE.COLUMN=RULE")
	}
}

func TestACopyStaysMaskedThroughRenamesAndRetyping(t *testing.T) {
	eachWay(t, func(r *rig) {
		t, copied := r.t, newDatabase(r.t, r.engine)
		r.source.Exec(t, users, "INSERT INTO users VALUES (1, 'topsecret1', 'free', 'Oslo')")
		r.sync(copied, masks("users.email=hash")...).Want(0)

		r.source.Exec(t, "INSERT INTO users VALUES (2, 'topsecret2', 'free', 'Oslo')",
			"ALTER TABLE users RENAME COLUMN email TO contact", "INSERT INTO users VALUES (3, 'topsecret3', 'free', 'Oslo')")
		var flags []string
		if !r.provesRenames() {
			flags = hinted(t, r.sync(nil).Want(2, "may now go by the name contact"), "to mask that too")
		}
		r.sync(nil, flags...).Want(0)

		r.source.Exec(t, "ALTER TABLE users RENAME TO people")
		switch r.engine {
		case dbtest.PostgreSQL:
			r.source.Exec(t, "ALTER TABLE people ALTER contact TYPE bytea USING contact::bytea", "ALTER TABLE people ALTER contact TYPE text USING encode(contact, 'escape')")
		case dbtest.SQLite:
			r.source.Exec(t, "CREATE TABLE next (id int PRIMARY KEY, contact text, plan text, city text)", "INSERT INTO next SELECT * FROM people",
				"DROP TABLE people", "ALTER TABLE next RENAME TO people")
		default:
			r.source.Exec(t, "ALTER TABLE people MODIFY contact mediumtext")
		}
		r.source.Exec(t, "INSERT INTO people VALUES (4, 'topsecret4', 'free', 'Oslo')")
		r.sync(nil, masks("users.email=hash")...).Want(0) // as a unit file would repeat it
		var want [][]string
		for id := range 4 {
			want = append(want, []string{hashOf(fmt.Sprint(secret, id+1)), "free"})
		}
		wantRows(t, copied, "SELECT contact, plan FROM people ORDER BY id", want...)
	})
}

func TestAStreamStaysMaskedWhenColumnsSwapOrPassThroughAName(t *testing.T) {
	for name, migration := range map[string][]string{
		"swap":     {"ALTER TABLE users RENAME COLUMN email TO x", "ALTER TABLE users RENAME COLUMN plan TO email", "ALTER TABLE users RENAME COLUMN x TO plan", "ROW"},
		"and back": {"ALTER TABLE users RENAME COLUMN email TO x", "ROW", "ALTER TABLE users RENAME COLUMN x TO email"},
		"replaced": {"ALTER TABLE users RENAME COLUMN email TO old", "ALTER TABLE users ADD email varchar(60)",
			"INSERT INTO users (id, old) VALUES (2, 'topsecret2')", "ALTER TABLE users DROP COLUMN old"},
		"a neighbour's name": {"ALTER TABLE users DROP COLUMN plan", "ALTER TABLE users RENAME COLUMN email TO plan", "INSERT INTO users VALUES (2, 'topsecret2', 'Oslo')"},
		"table and back":     {"ALTER TABLE users RENAME TO x", "INSERT INTO x VALUES (2, 'topsecret2', 'free', 'Oslo')", "ALTER TABLE x RENAME TO users"},
		"table and column":   {"ALTER TABLE users RENAME TO x", "ALTER TABLE x RENAME COLUMN email TO y", "INSERT INTO x VALUES (2, 'topsecret2', 'free', 'Oslo')"},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "swap" {
				dbtest.OnlyWithAll(t, "each migration takes a capture on every engine")
			}
			eachWay(t, func(r *rig) {
				r.source.Exec(r.t, users, "INSERT INTO users VALUES (1, 'topsecret1', 'free', 'Oslo')")
				r.capture(masks("users.email=hash")...).Want(0)
				for _, statement := range migration {
					r.source.Exec(r.t, strings.ReplaceAll(statement, "ROW", "INSERT INTO users VALUES (2, 'topsecret2', 'free', 'Oslo')"))
				}
				result := r.capture()
				if result.Status == 2 {
					result = r.capture(hinted(r.t, result, "to mask that too")...)
				}
				if result.Want(0); name != "replaced" || !r.polls {
					cdctest.WantAll(r.t, result.Stdout, hashOf("topsecret2"))
				}
			})
		})
	}
}

func TestATableIsMaskedUnderANameThatAnUnmaskedOneHad(t *testing.T) {
	eachWay(t, func(r *rig) {
		r.source.Exec(r.t, users, "INSERT INTO users VALUES (1, 'topsecret1', 'free', 'Oslo')", "CREATE TABLE spare (id int PRIMARY KEY)",
			"CREATE TABLE shops (id int PRIMARY KEY, email varchar(60), city varchar(20))")
		r.capture(masks("users.email=hash")...).Want(0)
		r.source.Exec(r.t, "DROP TABLE spare", strings.Replace(users, "users", "spare", 1), "INSERT INTO spare SELECT * FROM users",
			"INSERT INTO shops VALUES (1, 'for-all', 'Oslo')")
		if !r.provesRenames() {
			r.source.Exec(r.t, "DROP TABLE users")
		}
		cdctest.WantAll(r.t, r.capture().Want(0, "spare is masked too").Stdout, "for-all")
		r.source.Exec(r.t, "INSERT INTO spare VALUES (2, 'topsecret2', 'free', 'Oslo')")
		cdctest.WantAll(r.t, r.capture().Want(0).Stdout, hashOf("topsecret2"))
	})
}

func TestAPollAsksAboutATableThatComesAsAMaskedOneGoes(t *testing.T) {
	r := newRig(t, way{dbtest.SQLite, true})
	r.source.Exec(t, users, "INSERT INTO users VALUES (1, 'topsecret', 'free', 'Oslo')")
	r.capture(masks("users.email=hash")...).Want(0)
	r.source.Exec(t, "ALTER TABLE users RENAME TO people", "ALTER TABLE people RENAME COLUMN email TO contact", "ALTER TABLE people ADD phone text")
	flags := hinted(t, r.capture().Want(2, "may now go by the name contact or phone"), "to mask that too")
	cdctest.WantAll(t, r.capture(flags...).Want(0).Stdout, hashOf(secret))

	r.source.Exec(t, "CREATE TABLE shops (id int PRIMARY KEY, city text, street text)", "INSERT INTO shops VALUES (1, 'Oslo', 'Storgata')")
	cdctest.WantAll(t, r.capture().Want(0).Stdout, "Storgata")
}

func TestAPartitionThatIsMadeAfterARenameIsMasked(t *testing.T) {
	r := newRig(t, way{engine: dbtest.PostgreSQL})
	r.source.Exec(t, "CREATE TABLE users (id int PRIMARY KEY, email text) PARTITION BY RANGE (id)", "CREATE TABLE users_b PARTITION OF users FOR VALUES FROM (0) TO (10)",
		"CREATE PUBLICATION leaves FOR ALL TABLES", "SELECT pg_create_logical_replication_slot('"+r.name+"', 'pgoutput')")
	listen := []string{"listen", "--dsn", r.source.DSN(), "--slot", r.name, "--publication", "leaves", "--allow", "all", "--once", "--auto-ack"}
	r.run(append(listen, masks("users.email=hash")...)...).Want(0)
	r.source.Exec(t, "ALTER TABLE users RENAME email TO contact", "CREATE TABLE users_a PARTITION OF users FOR VALUES FROM (10) TO (20)",
		"INSERT INTO users VALUES (10, 'topsecret')")
	cdctest.WantAll(t, r.run(listen...).Want(0).Stdout, hashOf(secret))
}

func TestAColumnThatOnlyLooksLikeAMaskedOneIsLetOutOnRequest(t *testing.T) {
	twoWays(t, func(r *rig) {
		r.source.Exec(r.t, "CREATE TABLE users (id int PRIMARY KEY, email text)", "INSERT INTO users VALUES (1, 'topsecret')")
		r.capture(masks("users.email=null")...).Want(0)
		r.source.Exec(r.t, "ALTER TABLE users DROP COLUMN email", "ALTER TABLE users ADD city text", "INSERT INTO users VALUES (2, 'Oslo')")
		var flags []string
		if !r.provesRenames() {
			flags = hinted(r.t, r.capture().Want(2), "if it is another column")
		}
		cdctest.WantAll(r.t, r.capture(flags...).Want(0).Stdout, "Oslo")
	})
}

func TestACopyIsMadeAgainWhenAMaskComesChangesOrGoes(t *testing.T) {
	twoWays(t, func(r *rig) {
		t, copied := r.t, newDatabase(r.t, r.engine)
		r.source.Exec(t, "CREATE TABLE users (id int PRIMARY KEY, age int NOT NULL)", "INSERT INTO users VALUES (7, 42)")
		r.sync(copied).Want(0)
		for _, step := range [][]string{{"users.age=keep:1", "7", "4"}, {"users.age=null", "7", dbtest.Null}, {"users.id=hash", hashOf("7"), dbtest.Null}, {"users.age=none", hashOf("7"), "42"}} {
			r.sync(nil, masks(step[0])...).Want(0)
			wantRows(t, copied, "SELECT id, age FROM users", step[1:])
		}
	})
}

func TestVerifyNamesWhatItLeavesOutAndRepairsWithoutAClearKey(t *testing.T) {
	twoWays(t, func(r *rig) {
		t, copied := r.t, dbtest.SQLite.Database(r.t)
		r.source.Exec(t, users, "INSERT INTO users VALUES (1, 'topsecret1', 'free', 'Oslo')",
			"CREATE TABLE logins (login varchar(40) PRIMARY KEY, seen int)", "INSERT INTO logins VALUES ('topsecret1', 1), ('topsecret2', 2)")
		r.sync(copied, masks("users.email=hash", "logins.login=hash")...).Want(0)
		wantRows(t, copied, "SELECT seen FROM users JOIN logins ON login = email", []string{"1"})
		cdctest.WantAll(t, r.run("verify", "-c", r.name).Want(0).Stdout, "equal; masked and not compared: email", "equal; masked and not compared: login")

		copied.Exec(t, "UPDATE users SET plan = 'paid'", "DELETE FROM logins WHERE seen = 2")
		if result := r.run("verify", "-c", r.name, "--repair"); strings.Count(result.Stdout, "differs") != 2 {
			t.Fatal(result)
		}
		r.sync(nil).Want(0)
		cdctest.WantAll(t, r.run("verify", "-c", r.name, "--format", "json").Want(0).Stdout, `"Masked":["email"]`)
		wantRows(t, copied, "SELECT login, plan FROM logins, users WHERE seen = 2", []string{hashOf("topsecret2"), "free"})
	})
}

// A copy that pauses has stored its place, which is a key.
func TestACopyGoesOnFromAHashedKeyThatNoFileShows(t *testing.T) {
	twoWays(t, func(r *rig) {
		const rows = 30_000
		r.source.Exec(r.t, "CREATE TABLE digits (n int PRIMARY KEY)", "INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)",
			"CREATE TABLE users (login varchar(40) PRIMARY KEY, updated_at bigint NOT NULL)",
			`INSERT INTO users SELECT concat('topsecret', a.n, b.n, c.n, d.n, e.n), a.n FROM digits a, digits b, digits c, digits d, digits e WHERE a.n < 3`, "DROP TABLE digits")
		args := []string{"listen", "--snapshot"}
		if r.polls {
			args = []string{"poll", "--table", "users", "--cursor", "updated_at"}
		} else if r.engine == dbtest.PostgreSQL {
			args = append(args, "--setup")
		}
		args = append(args, "-c", r.name, "--dsn", r.source.DSN(), "--mask", "users.login=hash", "--max-backlog")
		paused := r.cdc.Start(append(args, "64KiB")...)
		cdctest.Eventually(r.t, "the copy pauses", func() bool {
			return strings.Contains(r.cdc.Run("status", "-c", r.name, "--format", "json").Stdout, `"paused"`)
		})
		paused.Kill()
		r.wantNoSecretIn(r.cdc.Home)

		seen := map[string]bool{}
		events := r.run(append(args, "1GiB", "--once", "--auto-ack")...).Want(0).Events()
		for _, event := range events {
			seen[event.After["login"].String()] = true
		}
		if len(events) != rows || len(seen) != rows || !seen[hashOf("topsecret29999")] {
			r.t.Fatalf("got %d events of %d rows", len(events), len(seen))
		}
	})
}

func TestPostgresKeepsNoDefaultPartitionOrSpooledValueInClear(t *testing.T) {
	r := newRig(t, way{engine: dbtest.PostgreSQL})
	r.source.Exec(t, "CREATE TYPE risk AS ENUM ('low', 'high')", "CREATE TABLE users (id int PRIMARY KEY, risk risk) PARTITION BY RANGE (id)",
		"CREATE TABLE users_1 PARTITION OF users FOR VALUES FROM (0) TO (10)", "INSERT INTO users VALUES (1, 'high')",
		"ALTER TABLE users ADD email text DEFAULT 'topsecret'", "CREATE PUBLICATION leaves FOR ALL TABLES",
		"SELECT pg_create_logical_replication_slot('"+r.name+"', 'pgoutput')")
	listen := []string{"listen", "--dsn", r.source.DSN(), "--slot", r.name, "--publication", "leaves", "--mirror", "--once", "--auto-ack", "--retain", "1d"}
	cdctest.WantNone(t, r.run(append(listen, masks("users.email=hash", "users.risk=const:-")...)...).Want(0).Stdout, "high")
	r.source.Exec(t, "CREATE TABLE users_2 PARTITION OF users FOR VALUES FROM (10) TO (99999)", "INSERT INTO users (id) SELECT generate_series(10, 5000)")
	if got := strings.Count(r.run(listen...).Want(0).Stdout, hashOf(secret)); got < 4991 {
		t.Fatalf("got %d hashes", got)
	}
	r.run("peek", "-c", r.name).Want(2, "keeps values out")
}

func TestAPollShowsNoMaskedPositionAndACommandGetsNoKey(t *testing.T) {
	r := newRig(t, way{dbtest.SQLite, true})
	r.source.Exec(t, "CREATE TABLE users (login text PRIMARY KEY, version integer NOT NULL)", "INSERT INTO users VALUES ('topsecret', 500)")
	poll := func(flags ...string) cdctest.Result {
		return r.run(append([]string{"poll", "--dsn", r.source.DSN(), "--table", "users", "--cursor", "version", "--once"}, flags...)...)
	}
	poll("--mask", "users.version=hash").Want(2, "is the cursor")
	poll("--mask", "users.login=hash", "--from", `{"cursor":1,"pk":["topsecret"]}`).Want(2, `can have no "pk"`)
	letters := filepath.Join(r.cdc.Home, "letters")
	poll("--mask", "users.login=hash", "--exec", "env; cat; exit 65", "--dead-letter", letters).Want(0)
	r.source.Exec(t, "INSERT INTO users VALUES ('topsecret2', 501)")
	poll().Want(0)
	cdctest.WantAll(t, r.run("status", "-c", "users", "--format", "json").Stdout, hashOf("topsecret2"))
}
