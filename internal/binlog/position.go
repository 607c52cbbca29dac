package binlog

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// GTID names a transaction on every server that has it.
type GTID struct {
	Source string // what numbers it: on MySQL a server's UUID, with any ":tag"; on MariaDB a domain
	Server uint32 // on MariaDB, the server that wrote it
	Number uint64
}

func (g GTID) String() string {
	text := append(make([]byte, 0, 96), g.Source...)
	if isDomain(g.Source) {
		text = append(strconv.AppendUint(append(text, '-'), uint64(g.Server), 10), '-')
	} else {
		text = append(text, ':')
	}
	return string(strconv.AppendUint(text, g.Number, 10))
}

const uuidLength = 36

func isDomain(source string) bool { return len(source) < uuidLength }

// Position is the set of transactions that lie before a place in the log. The zero value is the empty set.
//
// MySQL lists them all, as in "UUID:1-58:tag:1-2". MariaDB names the last of each domain, as in "0-1-58",
// which stands here for every number up to it.
type Position struct {
	sources []source // in the order of their names
}

type source struct {
	name   string
	server uint32
	runs   []run // in order, and never touching
}

type run struct{ first, last uint64 }

var (
	mariaDBGTID = regexp.MustCompile(`^(\d{1,10})-(\d{1,10})-(\d{1,19})$`)
	mysqlUUID   = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	mysqlTag    = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,31}$`)
)

// ParsePosition reads a position as either server spells it.
func ParsePosition(text string) (Position, error) {
	var p Position
	for part := range strings.SplitSeq(strings.ToLower(text), ",") {
		if part = strings.TrimSpace(part); part != "" && !p.parseMariaDB(part) && !p.parseMySQL(part) {
			return Position{}, fmt.Errorf("%.100q is not a GTID position", text)
		}
	}
	return p, nil
}

func (p *Position) parseMariaDB(text string) bool {
	parts := mariaDBGTID.FindStringSubmatch(text)
	if parts == nil {
		return false
	}
	server, err := strconv.ParseUint(parts[2], 10, 32)
	number, _ := strconv.ParseUint(parts[3], 10, 64) // nineteen digits fit
	p.Add(GTID{parts[1], uint32(server), number})
	return err == nil
}

func (p *Position) parseMySQL(text string) bool {
	uuid, rest, _ := strings.Cut(text, ":")
	name := uuid
	for part := range strings.SplitSeq(rest, ":") {
		if mysqlTag.MatchString(part) {
			name = uuid + ":" + part
			continue
		}
		firstText, lastText, isRun := strings.Cut(part, "-")
		if !isRun {
			lastText = firstText
		}
		first, firstErr := strconv.ParseUint(firstText, 10, 63)
		last, lastErr := strconv.ParseUint(lastText, 10, 63)
		if firstErr != nil || lastErr != nil || first == 0 || last < first {
			return false
		}
		p.place(name).add(run{first, last})
	}
	return mysqlUUID.MatchString(uuid)
}

func (p Position) String() string {
	var text []byte
	for _, s := range p.sources {
		if len(text) > 0 {
			text = append(text, ',')
		}
		if isDomain(s.name) {
			text = append(text, s.last().String()...)
			continue
		}
		text = append(text, s.name...)
		for _, r := range s.runs {
			text = strconv.AppendUint(append(text, ':'), r.first, 10)
			if r.last > r.first {
				text = strconv.AppendUint(append(text, '-'), r.last, 10)
			}
		}
	}
	return string(text)
}

// MarshalText implements encoding.TextMarshaler.
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Position) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePosition(string(text))
	return err
}

// Clone returns a position that an Add to this one leaves alone.
func (p Position) Clone() Position {
	p.sources = slices.Clone(p.sources)
	for i := range p.sources {
		p.sources[i].runs = slices.Clone(p.sources[i].runs)
	}
	return p
}

// Add moves the position past a transaction.
func (p *Position) Add(g GTID) {
	s := p.place(g.Source)
	if isDomain(g.Source) {
		s.server, s.runs = g.Server, append(s.runs[:0], run{1, g.Number})
		return
	}
	s.add(run{g.Number, g.Number})
}

// Union returns the position that is past the transactions of both.
func (p Position) Union(other Position) Position {
	p = p.Clone()
	for _, s := range other.sources {
		own := p.place(s.name)
		if s.last().Number > own.last().Number {
			own.server = s.server
		}
		for _, r := range s.runs {
			own.add(r)
		}
	}
	return p
}

// Count returns how many transactions the position stands for.
func (p Position) Count() (count uint64) {
	for _, s := range p.sources {
		for _, r := range s.runs {
			count += r.last + 1 - r.first
		}
	}
	return count
}

// Contains reports whether every transaction of other is in p.
func (p Position) Contains(other Position) bool {
	for _, s := range other.sources {
		own := p.find(s.name)
		for _, r := range s.runs {
			if !own.covers(r) {
				return false
			}
		}
	}
	return true
}

// Has reports whether a transaction is in p.
func (p Position) Has(g GTID) bool { return p.find(g.Source).covers(run{g.Number, g.Number}) }

// last returns the highest transaction of a source; its Number is zero if there is none.
func (p Position) last(name string) GTID { return p.find(name).last() }

// before returns the position from which g is the next transaction. previous is the one before it in its MariaDB domain.
func (p Position) before(g, previous GTID) Position {
	p = p.Clone()
	s := p.place(g.Source)
	old := s.runs
	s.runs = nil
	switch {
	case !isDomain(g.Source):
		for _, r := range old {
			s.add(run{r.first, min(r.last, g.Number-1)})
			s.add(run{max(r.first, g.Number+1), r.last})
		}
	case previous.Number > 0:
		p.Add(previous)
	}
	p.sources = slices.DeleteFunc(p.sources, func(s source) bool { return len(s.runs) == 0 })
	return p
}

// changedSince returns the sources in which p differs from base.
func (p Position) changedSince(base Position) Position {
	return Position{slices.DeleteFunc(slices.Clone(p.sources), func(s source) bool {
		old := base.find(s.name)
		return s.server == old.server && slices.Equal(s.runs, old.runs)
	})}
}

// overlaid returns p with the sources of changes in place of its own.
func (p Position) overlaid(changes Position) Position {
	p = p.Clone()
	for _, s := range changes.Clone().sources {
		*p.place(s.name) = s
	}
	return p
}

func (p Position) search(name string) (index int, found bool) {
	return slices.BinarySearchFunc(p.sources, name, func(s source, name string) int { return strings.Compare(s.name, name) })
}

func (p Position) find(name string) source {
	if index, found := p.search(name); found {
		return p.sources[index]
	}
	return source{name: name}
}

// place returns a source for changing, and makes it if need be.
func (p *Position) place(name string) *source {
	index, found := p.search(name)
	if !found {
		p.sources = slices.Insert(p.sources, index, source{name: name})
	}
	return &p.sources[index]
}

func (s source) last() GTID {
	if len(s.runs) == 0 {
		return GTID{Source: s.name}
	}
	return GTID{s.name, s.server, s.runs[len(s.runs)-1].last}
}

func (s source) covers(wanted run) bool {
	return wanted.last < wanted.first || slices.ContainsFunc(s.runs, func(r run) bool { return r.first <= wanted.first && wanted.last <= r.last })
}

// add joins a run with those that it touches. An empty one changes nothing.
func (s *source) add(added run) {
	if added.last < added.first {
		return
	}
	from := len(s.runs)
	for from > 0 && s.runs[from-1].last+1 >= added.first {
		from--
	}
	to := from
	for ; to < len(s.runs) && s.runs[to].first <= added.last+1; to++ {
		added = run{min(added.first, s.runs[to].first), max(added.last, s.runs[to].last)}
	}
	s.runs = slices.Replace(s.runs, from, to, added)
}
