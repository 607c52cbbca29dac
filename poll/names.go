package poll

import (
	"context"
	"strings"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// resolveNames respells the typed names of tables as the catalog has them. A name that the capture knows
// is not looked up: its table may be gone, which is another matter than a slip of the hand.
func (f *finder) resolveNames(ctx context.Context, in *invocation) error {
	return f.session.Watch(ctx, func(ctx context.Context) error {
		if !namesMany(in.settings) {
			if err := f.resolveOne(ctx, in); err != nil || !namesMany(in.settings) {
				return err
			}
		}
		return f.resolveMany(ctx, in)
	})
}

func (f *finder) resolveOne(ctx context.Context, in *invocation) error {
	s := &in.settings
	if in.bound && s.Schema == in.before.Schema && s.Table == in.before.Table {
		return nil
	}
	table, err := f.session.DB.FindTable(ctx, s.Schema, s.Table)
	switch list := sqldb.SplitNames(s.Table); {
	case err != nil:
		return err
	case table == nil && len(list) > 1:
		s.Tables, s.Cursors, s.Keys = list, commaList(s.Cursor), nil
		if in.given("key") {
			s.Keys = []string{strings.Join(s.Key, ",")}
		}
		return in.takeMany()
	case table == nil:
		return f.session.DB.MissingTable(ctx, s.Table)
	}
	s.Schema, s.Table = table.Schema, table.Name
	f.last = byNames([]*sqldb.Table{table})
	return nil
}

func (f *finder) resolveMany(ctx context.Context, in *invocation) error {
	var names []string
	var errs []error
	for _, typed := range in.settings.Tables {
		if known := knownAs(in.before.Tables, typed); known != "" {
			names = append(names, known)
			continue
		}
		tables, err := f.session.DB.FindTables(ctx, in.settings.Schema, []string{typed})
		errs = append(errs, err)
		for _, table := range tables {
			names = append(names, nameOf(table).String())
		}
	}
	in.settings.Tables = withoutRepeats(names)
	return fault.Join(errs...)
}

// knownAs returns the only remembered schema.table that a typed name spells letter for letter, with its schema or without.
func knownAs(remembered []string, typed string) (known string) {
	for _, name := range remembered {
		_, table, _ := strings.Cut(name, ".")
		switch {
		case name == typed:
			return name
		case table == typed && known != "":
			return ""
		case table == typed:
			known = name
		}
	}
	return known
}

func withoutRepeats(names []string) (unique []string) {
	seen := map[string]bool{}
	for _, name := range names {
		if !seen[name] {
			seen[name] = true
			unique = append(unique, name)
		}
	}
	return unique
}
