package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/goccy/go-json"

	"cdc/internal/apply/internal/postgres"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// sourceSequences reads the sequences of a PostgreSQL source, which may be ahead of all rows that are left.
type sourceSequences struct {
	dsn      sqldb.DSN // zero if the source is out of reach
	db       *sqldb.DB
	id       string
	compared bool // those of tables without new rows have been looked at in this run
}

// lastValue returns zero if the source does not tell. The copy's highest value is then all that counts, which is enough to repeat none.
func (q *sourceSequences) lastValue(ctx context.Context, sourceID, quoted string) int64 {
	const patience = 5 * time.Second // a migration may hold the sequence's lock
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := q.connect(ctx); err != nil || q.id != sourceID {
		return 0
	}
	value, err := postgres.LastValue(ctx, q.db, quoted)
	if err != nil {
		console.Debug(fmt.Sprintf("cannot read the sequence %s: %v", quoted, err))
	}
	return value
}

func (q *sourceSequences) connect(ctx context.Context) error {
	if q.db != nil || q.dsn.Driver == "" {
		return nil
	}
	db, err := q.dsn.OpenSource(ctx)
	if err != nil {
		return err
	}
	db.SetConnMaxIdleTime(time.Minute)
	identity, err := db.Identity(ctx)
	if err != nil {
		_ = db.Close()
		return err
	}
	q.db, q.id = db, identity.ID
	return nil
}

func (q *sourceSequences) close() {
	if q.db != nil {
		_ = q.db.Close()
	}
}

func (s *session) noteSequencesDue(t *table) {
	if d := t.definition; d != nil && d.Described && s.create && s.books.traits.HasSequences {
		s.metDescribed = true
		t.progress.SequencesDue = slices.ContainsFunc(d.Description.Columns, func(c schema.Column) bool { return c.Serial })
	}
}

// setSequences finds the tables by their stored progress, since the run that brought their rows may have been killed before this.
func (s *session) setSequences(ctx context.Context, source *sourceSequences) error {
	if !s.create || !s.books.traits.HasSequences {
		return nil
	}
	due, err := s.sequencesDue(ctx, source)
	if err != nil {
		return err
	}
	for _, t := range due {
		err := sqldb.Classify(s.setSequencesOf(ctx, t, source))
		if fault.IsTransient(err) || ctx.Err() != nil {
			return err
		} else if err != nil {
			// The rows are right without this, so it does not stop them.
			s.warnings.Once(fmt.Sprintf("cannot set the sequences of %s: %v", t.name, err), "set them yourself before you write to the copy")
			if err := s.books.rollBack(ctx); err != nil {
				return err
			}
		}
	}
	source.compared = true
	return nil
}

func (s *session) sequencesDue(ctx context.Context, source *sourceSequences) (due []*table, err error) {
	var space string
	var spaces []string
	err = s.db.catalog.Each(ctx, postgres.SchemasWithQuery, []any{progressTable}, []any{&space}, func() { spaces = append(spaces, space) })
	pattern := `%"Sequences%`
	if source.compared {
		pattern = `%"SequencesDue":true%`
	}
	for _, space := range spaces {
		var target string
		var stored []byte
		found := map[string]*progress{}
		err := s.db.catalog.Each(ctx, "SELECT target, applied FROM "+s.books.in(space)+" WHERE applied LIKE $1", []any{pattern}, []any{&target, &stored}, func() {
			if p := new(progress); json.Unmarshal(stored, p) == nil && p.wellFormed() && len(p.Streams) > 0 {
				found[target] = p
			}
		})
		if err != nil {
			return nil, err
		}
		for target, p := range found {
			for quoted, value := range p.Sequences {
				p.SequencesDue = p.SequencesDue || source.lastValue(ctx, p.Streams[len(p.Streams)-1].SourceID, quoted) > value
			}
			if p.SequencesDue {
				due = append(due, s.tableNamed(name{Schema: space, Name: target}))
			}
		}
	}
	return due, err
}

func (s *session) setSequencesOf(ctx context.Context, t *table, source *sourceSequences) error {
	if err := s.books.hold(ctx, t); err != nil {
		return err
	}
	t.progress.SequencesDue, t.progress.Sequences = false, map[string]int64{}
	// The end of a copy makes them due again.
	if d := t.definition; d != nil && d.Phase == following && !d.Gone && t.shown.Exists() {
		for _, described := range d.Description.Columns {
			l := d.Shown.linkOf(described.Name)
			c := t.shown.Column(l.Name)
			if !described.Serial || c == nil {
				continue
			}
			var floor int64
			if described.Sequence != nil {
				quoted := s.db.quote(*described.Sequence)
				floor = source.lastValue(ctx, d.Source.SourceID, quoted)
				t.progress.Sequences[quoted] = floor
			}
			if err := s.db.engine.FollowSequence(ctx, t.shown, c, floor, l.Made); err != nil {
				return err
			}
		}
	}
	return s.books.commit(ctx)
}
