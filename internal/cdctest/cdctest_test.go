package cdctest

import (
	"reflect"
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

func TestScripts(t *testing.T) { Scripts(t, "testdata") }

func TestKilledProcessKeepsItsOutput(t *testing.T) {
	process := New(t).StartShell(`cat <<<$'one\ntwo'; sleep 600`) // one write; bash's printf makes one a line
	first := process.Line()
	process.Kill()
	if rest := process.Wait().Want(137).Stdout; first != "one" || rest != "two\n" {
		t.Errorf("read %q and then %q", first, rest)
	}
}

func TestReplicaCarriesUnchangedValuesToANewKey(t *testing.T) {
	text := func(s string) Cell { return Cell{State: "Value", Value: &s} }
	one, two, three := Image{"id": text("1")}, Image{"id": text("2")}, Image{"id": text("3")}
	var replica Replica
	replica.Apply(
		Event{Table: "t", Operation: "insert", KeyAfter: one, After: Image{"id": text("1"), "doc": text("long")}},
		Event{Table: "t", Operation: "insert", KeyAfter: three, After: three},
		Event{Table: "t", Operation: "update", KeyBefore: one, KeyAfter: two, After: Image{"id": text("2"), "doc": {State: "Unchanged"}}},
		Event{Table: "t", Operation: "delete", KeyBefore: three})
	if got, want := replica.Rows("t", "id", "doc"), [][]string{{"2", "long"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	replica.Apply(Event{Table: "t", Operation: "truncate"})
	if got := replica.Rows("t", "id"); got != nil {
		t.Errorf("after a truncate: %q", got)
	}
}
