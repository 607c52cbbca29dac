package poll

import (
	"slices"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/catalog"
	"cdc/internal/fault"
	"cdc/internal/mask"
	"cdc/internal/scan"
	"cdc/internal/schema"
	"cdc/poll/internal/ledger"
)

// declared is the whole table, with whatever evidence the engine has.
func (l *look) declared() *catalog.Table {
	if l.evidence != nil {
		return l.evidence
	}
	return catalog.Declared(l.table)
}

// showToMasks lets the masks follow the migrations up to these looks. The first call also resolves the run's flags.
func showToMasks(masks *mask.Set, settings capture.Settings, looks []*look) error {
	if masks == nil {
		return nil
	}
	tables := make([]mask.Table, len(looks))
	for i, one := range looks {
		excluded := excludedOf(settings, one.table)
		tables[i] = one.declared().ForMasks()
		tables[i].Columns = slices.DeleteFunc(tables[i].Columns, func(column mask.Column) bool { return slices.Contains(excluded, column.Name) })
		tables[i].Key = nil // --key may name another; see useMasks
	}
	if err := catalog.ResolveMasks(masks, tables); err != nil {
		return err
	}
	return masks.See(tables)
}

// useMasks refuses a mask that the table's key or cursor cannot have. It is the last step in making a shape.
func (s *shape) useMasks(masks *mask.Set) error {
	name := schema.Name{Schema: s.look.table.Schema, Name: s.name()}
	if masks.RuleOf(name, s.method.cursor) != mask.None {
		return mask.RefuseCursor(name, s.method.cursor)
	}
	if rule := masks.RuleOf(name, s.method.softDelete); rule != mask.None && rule != mask.Hash {
		return fault.New(fault.Usage, "column %s marks the deleted rows of %s, and the mask %s would hide that it has changed", s.method.softDelete, name, rule).
			Hint("give %s", mask.FlagFor(name, s.method.softDelete, mask.Hash))
	}
	rules, err := masks.Admit(mask.TableOf(s.rows.Event))
	if rules == nil {
		return err
	}
	s.masks, s.rules, s.masker = masks, rules, masks.NewMasker("")
	return nil
}

func (s *shape) hasMaskedKey() bool {
	return s.rules != nil && slices.ContainsFunc(s.rows.ByKey, func(term scan.Term) bool { return s.rules[term.Index] != mask.None })
}

// keyMark is part of the stored spellings of the key: a masked one has other events, and other keys in the ledger.
func (s *shape) keyMark() string {
	if s.hasMaskedKey() {
		return " masked"
	}
	return ""
}

// concealed returns the table's book, which must not show a key that is masked.
func (s *shape) concealed(book ledger.Book) ledger.Book {
	if !s.hasMaskedKey() {
		return book
	}
	return book.Concealed(s.masks.Key().NewConcealer())
}

// masked returns a row's values as its event has them, until the next call. A fingerprint of clear values could be searched for them.
func (s *shape) masked(row scan.Row) []codec.Value {
	if s.masker == nil {
		return row
	}
	return s.masker.MaskRow(s.rules, s.rows.Values(row))
}

// shownPosition is a row's position as its event has it.
func (s *shape) shownPosition(row scan.Row) []byte {
	if s.masker == nil {
		return s.rows.Event.Position(row)
	}
	return mask.Retyped("", s.rows.Event, s.rules).Position(s.masked(row))
}

// checkFrom refuses a key in --from that is masked: a hash is no place in the table, and a clear key would be stored.
func (s *shape) checkFrom(text string) error {
	if _, key, _ := splitPosition(text, len(s.rows.ByKey)); len(key) == 0 || !s.hasMaskedKey() {
		return nil
	}
	return fault.New(fault.Usage, `the key of table %s is masked, so --from can have no "pk"`, s.name()).Hint(`give the "cursor" alone`)
}
