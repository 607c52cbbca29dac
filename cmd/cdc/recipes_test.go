package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// recipe returns the shell block under a heading of the manual's page.
func recipe(t *testing.T, heading string) string {
	page, err := os.ReadFile("../../docs/recipes.md")
	dbtest.Must(t, err)
	block := regexp.MustCompile(`(?s)# ` + regexp.QuoteMeta(heading) + "\n.*?```sh\n(.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("there is no recipe %q", heading)
	}
	return string(block[1])
}

func TestRecipesRunAsWritten(t *testing.T) {
	t.Parallel()
	server := dbtest.NewPostgres(t) // the recipes name their slot
	for _, test := range []struct {
		heading, then, want string
		pending             int64
	}{
		{"Watch a table with jq", "", `{"Operation":"update","After":{"id":3,"status":"paid"}}`, 4},
		{"Load from cron", "jq -r .Operation loaded | xargs", "upsert upsert update delete", 0},
		{"One file a batch", "jq -r '.Events[].Operation' batches/*.json | xargs", "upsert upsert update delete", 0},
		{"A webhook with curl", "jq -r '.Events[].Operation' received | xargs", "upsert upsert update delete", 0},
		{"A search index by `Id`", "tail -n 4 received", `{"delete":{"_id":"1"}}
{"index":{"_id":"3"}}
{"id":3,"status":"paid"}
{"delete":{"_id":"2"}}`, 0},
		{"A local SQLite copy", "cdc drop -c copy --yes; cdc read -c shop --once > untouched", "3|paid", 4},
	} {
		t.Run(test.heading, func(t *testing.T) {
			cdc, db := cdctest.New(t), server.Database(t)
			web := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
				body, _ := io.ReadAll(request.Body)
				if os.WriteFile(cdc.Home+"/received", body, 0o600) == nil {
					_, _ = io.WriteString(response, `{"errors":false}`)
				}
			}))
			defer web.Close()
			cdc.Env = append(cdc.Env, "DSN="+db.DSN(), "WEBHOOK="+web.URL, "SEARCH="+web.URL)
			dbtest.Must(t, os.WriteFile(cdc.Home+"/load", []byte("#!/bin/sh\ncat >> loaded\n"), 0o700))
			db.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY, status text)", "INSERT INTO orders VALUES (1, 'new'), (2, 'new')",
				"CREATE PUBLICATION shop FOR TABLE orders", "SELECT pg_create_logical_replication_slot('shop', 'pgoutput')")
			cdc.Shell(recipe(t, "Recipes")).Want(0)
			db.Exec(t, "UPDATE orders SET id = 3, status = 'paid' WHERE id = 1", "DELETE FROM orders WHERE id = 2")
			cdc.OK("listen", "-c", "shop", "--once", "--capture-only")

			if result := cdc.Shell(recipe(t, test.heading) + test.then).Want(0); !strings.Contains(result.Stdout, test.want+"\n") {
				t.Errorf("want %s in %s", test.want, result)
			}
			if pending := cdc.Status("shop").Delivery[0].PendingEvents; pending != test.pending {
				t.Errorf("%d events are pending, want %d", pending, test.pending)
			}
		})
	}
}

func TestRecipesAcknowledgeNothingThatWasRedirected(t *testing.T) {
	s := newStage(t)
	s.insert(1, 1, 1)
	web := httptest.NewServer(http.RedirectHandler("/moved", http.StatusMovedPermanently))
	defer web.Close()
	s.Env = append(s.Env, "WEBHOOK="+web.URL, "SEARCH="+web.URL)
	for _, heading := range []string{"A webhook with curl", "A search index by `Id`"} {
		s.Shell(strings.NewReplacer("-c shop", "-c c", "--retries 5", "").Replace(recipe(t, heading))).Want(7)
	}
	if pending := s.pending(); pending != 1 {
		t.Fatalf("%d events are pending", pending)
	}
}
