package debezium_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cdc/internal/dbtest"
)

// dice makes tables, and changes to them, from a seed.
type dice struct {
	*rand.Rand
	engine dbtest.Engine
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

type randomColumn struct {
	sqlType
	nullable bool
}

// randomTables deals every type twice to tables of different widths and keys.
func randomTables(t *testing.T, engine dbtest.Engine, seed uint64) (s scenario) {
	d := dice{rand.New(rand.NewPCG(seed, 0)), engine}
	scalars, arrays := readTypes(t, engine)
	deck := slices.Concat(scalars, scalars, arrays)
	d.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	for number := 0; len(deck) > 0; number++ {
		width := min(len(deck), 1+d.IntN(20))
		s.add(d.table(fmt.Sprint("random", number), deck[:width]))
		deck = deck[width:]
	}
	return s
}

func (d dice) table(name string, types []sqlType) (s scenario) {
	var columns []randomColumn
	definitions := join(types, ", ", func(i int, c sqlType) string {
		columns = append(columns, randomColumn{c, c.mayBeNull() && d.IntN(3) > 0})
		definition := fmt.Sprint("c", i, " ", pick(d, c.name, c.withDefault(d.engine)))
		if !columns[i].nullable {
			definition += " NOT NULL"
		}
		return definition
	})
	s.setup = []string{fmt.Sprintf("CREATE TABLE %s (id %s, part varchar(9) NOT NULL, %s, PRIMARY KEY (%s))",
		name, pick(d, "int", "bigint", "smallint"), definitions, pick(d, "id", "id, part", "part, id"))}
	if d.engine == dbtest.PostgreSQL && d.IntN(2) == 0 {
		s.setup = append(s.setup, "ALTER TABLE "+name+" REPLICA IDENTITY FULL")
	}
	value := func(_ int, c randomColumn) string {
		if c.nullable && d.IntN(6) == 0 {
			return "NULL"
		}
		return d.value(c.sqlType)
	}
	lastID := 0
	insert := func() string {
		lastID++
		return fmt.Sprintf("INSERT INTO %s VALUES (%d, '%s', %s)", name, lastID, pick(d, "a", "b é"), join(columns, ", ", value))
	}
	for range 5 {
		s.setup = append(s.setup, insert())
	}
	for range 10 {
		s.changes = append(s.changes, "BEGIN")
		for range 1 + d.IntN(4) {
			first, column := 1+d.IntN(lastID), d.IntN(len(columns))
			var change string
			switch d.IntN(7) {
			case 0:
				change = fmt.Sprintf("DELETE FROM %s WHERE id = %d", name, first)
			case 1:
				lastID++
				change = fmt.Sprintf("UPDATE %s SET id = %d WHERE id = %d", name, lastID, first)
			case 2, 3:
				change = fmt.Sprintf("UPDATE %s SET c%d = %s WHERE id BETWEEN %d AND %d", name, column, value(0, columns[column]), first, first+2)
			default:
				change = insert()
			}
			s.changes = append(s.changes, change)
		}
		s.changes = append(s.changes, pick(d, "COMMIT", "COMMIT", "COMMIT", "COMMIT", "ROLLBACK"))
	}
	return s
}

var typeParts = regexp.MustCompile(`^([a-z ]+?)(?:\((\d+)(?:,(\d+))?\))?$`)

// value is any of its type where that is easily made, and else one of those listed.
func (d dice) value(c sqlType) string {
	if element, isArray := strings.CutSuffix(c.name, "[]"); isArray {
		if first := d.fresh(element); first != "" {
			return arrayOf(element, []string{first, pick(d, "NULL", d.fresh(element))})
		}
	} else if fresh := d.fresh(c.name); fresh != "" && d.IntN(5) > 0 {
		return fresh
	}
	return pick(d, c.values[""]...)
}

func (d dice) fresh(typeName string) string {
	parts := typeParts.FindStringSubmatch(typeName)
	if parts == nil {
		return ""
	}
	size, _ := strconv.Atoi(parts[2])
	scale, _ := strconv.Atoi(parts[3])
	digits := func(most int, from string) string {
		return join(make([]int, d.IntN(most+1)), "", func(int, int) string { return string(pick(d, []rune(from)...)) })
	}
	moment := time.UnixMicro(d.Int64N(4e15) - 2e15).UTC()
	switch parts[1] {
	case "smallint", "int", "integer", "mediumint", "bigint":
		return fmt.Sprint(int64(d.Uint64()) >> (map[string]int{"smallint": 48, "int": 32, "integer": 32, "mediumint": 40}[parts[1]] + d.IntN(16)))
	case "numeric", "decimal":
		if size == 0 {
			size, scale = 9, 0
			if d.engine == dbtest.PostgreSQL {
				size, scale = 60, 30
			}
		}
		return pick(d, "", "-") + "0" + digits(size-scale, "0123456789") + "." + digits(scale, "01234567890") + "0"
	case "real":
		return fmt.Sprintf("'%g'", float32(d.NormFloat64()*math.Pow10(d.IntN(40)-20)))
	case "double", "double precision":
		return fmt.Sprintf("'%g'", d.NormFloat64()*math.Pow10(d.IntN(60)-30))
	case "text", "varchar", "citext":
		return "'" + digits(15, `ab NULL"{},é😀<`+"\t\n") + "'"
	case "bytea":
		return fmt.Sprintf(`'\x%x'`, digits(9, "\x00a\x7fé😀"))
	case "blob", "varbinary":
		return fmt.Sprintf("x'%x'", digits(4, "\x00a\x7fé"))
	case "varbit":
		if size != 1 {
			return "B'" + digits(20, "01") + "'"
		}
	case "date":
		return moment.Format("'2006-01-02'")
	case "time":
		return moment.Format("'15:04:05.000000'")[:7] + "00" + moment.Format(".000000'")
	case "timetz":
		return moment.In(time.FixedZone("", 1800*(d.IntN(48)-24))).Format("'15:04:05.000000-07:00'")
	case "timestamp", "timestamptz", "datetime":
		if d.engine != dbtest.PostgreSQL && parts[1] == "timestamp" {
			moment = time.UnixMicro(1e12 + d.Int64N(2e15)).UTC()
		}
		return moment.Format("'2006-01-02 15:04:05.000000'")
	case "interval":
		return fmt.Sprintf("'%d mons %d days %d microseconds'", d.IntN(400)-200, d.IntN(400)-200, d.Int64N(4e9)-2e9)
	case "point":
		if d.engine == dbtest.PostgreSQL {
			return fmt.Sprintf("'(%g,%g)'", d.NormFloat64(), d.NormFloat64())
		}
	case "hstore":
		return "'" + join(make([]int, d.IntN(30)), ",", func(i, _ int) string { return fmt.Sprintf(`"%s%d"=>%d`, digits(5, "abcé"), i, i) }) + "'"
	}
	return ""
}
