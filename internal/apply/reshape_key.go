package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cdc/internal/apply/internal/engine"
)

// freeFromKey drops the key if the column is part of it.
func (r *reshaper) freeFromKey(ctx context.Context, l *link) error {
	if !slices.Contains(r.target().Catalog.Key, l.Name) {
		return nil
	}
	r.layout.Rekey = true
	return r.dropKey(ctx)
}

// ownsKey reports whether the table's primary key is cdc's to make.
func (r *reshaper) ownsKey() bool {
	return r.mayAlter && r.layout.Made && (r.layout.Keyed || r.target().Catalog.Key == nil)
}

func (r *reshaper) key() (key []*engine.Column) {
	for _, part := range r.described.Key {
		key = append(key, r.column(r.layout.linkOf(part)))
	}
	return key
}

func (r *reshaper) dropKey(ctx context.Context) error {
	if !r.ownsKey() || r.target().Catalog.Key == nil {
		return nil
	}
	err := r.alter(ctx, "drop the key of "+r.table.name.String(), func(target *engine.Table) error { return r.db.engine.DropKey(ctx, target) })
	if err != nil {
		return withHint(err, "if a foreign key or a view of your own needs it, drop that, and run the same command again")
	}
	waiting := r.afterKey
	r.afterKey = nil
	for _, retype := range waiting {
		if err := retype(); err != nil {
			return err
		}
	}
	return nil
}

func (r *reshaper) changeKey(ctx context.Context) error {
	l := r.layout
	if !l.Rekey || l.Loading {
		return nil
	}
	if r.ownsKey() && !slices.Equal(r.target().Key(), r.key()) {
		if err := r.dropKey(ctx); err != nil {
			return err
		}
		if l.Keyed = len(r.described.Key) > 0; l.Keyed {
			doing := fmt.Sprintf("give %s the key (%s)", r.table.name, strings.Join(r.described.Key, ", "))
			if err := r.alter(ctx, doing, func(target *engine.Table) error { return r.db.engine.AddKey(ctx, target, r.key(), false) }); err != nil {
				return err
			}
		}
	}
	l.Rekey = false
	return nil
}
