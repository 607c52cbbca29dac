package debezium_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"cdc/internal/dbtest"
)

var update = flag.Bool("update", false, "write testdata/*.recorded from what the real Debezium gives")

func recordingOf(engine dbtest.Engine) string { return "testdata/" + family(engine) + ".recorded" }

// recording is the facts of the scenario edges, one a line. Of a later variant it has only those that differ from the first one's.
type recording struct {
	lines []string
	first map[string]string
}

func (r *recording) add(t *testing.T, v variant, tables map[string][]decoded) {
	if r.first == nil {
		r.first = map[string]string{}
	}
	for _, topic := range slices.Sorted(maps.Keys(tables)) {
		table, found := strings.TrimPrefix(topic, v.name+"."), facts(t, tables[topic], false)
		for _, name := range slices.Sorted(maps.Keys(found)) {
			text := join(slices.Compact(found[name]), " ", func(_ int, text string) string {
				text = strings.NewReplacer(`"`+v.name, `"PREFIX`, ":"+v.name, ":PREFIX").Replace(text)
				if len(text) > 400 {
					return fmt.Sprintf("%.40s…%x", text, xxhash.Sum64String(text))
				}
				return text
			})
			first, known := r.first[table+" "+name]
			if !known {
				r.first[table+" "+name] = text
			}
			if text != first {
				r.lines = append(r.lines, fmt.Sprintf("%s %s = %s", topic, name, text))
			}
		}
	}
}

// want compares it with the file, but for the lines that match.
func (r *recording) want(t *testing.T, engine dbtest.Engine, except *regexp.Regexp) {
	text, err := os.ReadFile(recordingOf(engine))
	dbtest.Must(t, err)
	recorded := strings.Split(strings.TrimSpace(string(text)), "\n")
	report := func(sign string, lines, others []string) {
		for _, line := range lines {
			if !except.MatchString(line) && !slices.Contains(others, line) {
				t.Errorf("%s %s", sign, line)
			}
		}
	}
	report("recorded", recorded, r.lines)
	report("     got", r.lines, recorded)
}

// The test with the real Debezium checks the recording, and writes it under -update.
func TestMessagesEqualThoseRecordedFromDebezium(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		work := edges(t, engine).finished()
		s := newSource(t, engine, work.setup...).capture("--snapshot")
		s.write(work.changes...)
		batches := s.listen().Want(0).Stdout
		var record recording
		for _, v := range variants(engine) {
			record.add(t, v, byTable(t, s.Database, s.publish(batches, v)))
		}
		except := "^$"
		if engine == dbtest.MariaDB {
			except = ` c_json ` // which it stores as text
		}
		record.want(t, engine, regexp.MustCompile(except))
	})
}
