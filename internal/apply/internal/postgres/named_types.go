package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/goccy/go-json"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// A type that cdc has made says so in its comment. Any other is used as it is, though an enum gets the labels that it lacks.
//
// Few changes of a type can be made in place. For the rest the old type is set aside under another name and a new one is made.
// Each table that uses it has a schema event of its own, which moves its columns over, and the last of them drops the old type.
const (
	madeByCDC  = "made by cdc: "
	asideInfix = "_cdc_old_"
)

var setAsideName = regexp.MustCompile(asideInfix + `\d+"?(\[\])?$`)

// namedType is what the destination has under the name of a type of the source.
type namedType struct {
	OID     uint32 // zero if there is none
	IsEnum  bool
	Labels  []string
	Comment string

	schema, quoted string
}

func (n *namedType) madeByCDC() bool { return strings.HasPrefix(n.Comment, madeByCDC) }

// lookUpType looks for a type where its table goes, if that is where the source has it, and for an extension's wherever that is installed.
func (p *Engine) lookUpType(ctx context.Context, d engine.Design, t *schema.UserType) (*namedType, error) {
	found := &namedType{schema: t.Schema}
	if t.Schema == d.SourceSchema {
		found.schema = d.Schema
	}
	var facts []byte
	err := p.conn.QueryRowContext(ctx, `SELECT nspname, json_build_object('OID', t.oid::int8, 'IsEnum', typtype = 'e', 'Comment', pg_catalog.obj_description(t.oid, 'pg_type'),
			'Labels', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_catalog.pg_enum WHERE enumtypid = t.oid))::text
		FROM pg_catalog.pg_type t JOIN pg_catalog.pg_namespace n ON n.oid = typnamespace
		WHERE typname = $1 AND CASE $3::text WHEN '' THEN nspname = $2 ELSE n.oid = (SELECT extnamespace FROM pg_catalog.pg_extension WHERE extname = $3) END`,
		t.Name, found.schema, t.Extension).Scan(&found.schema, &facts)
	found.quoted = quote(found.schema, t.Name)
	if errors.Is(err, sql.ErrNoRows) {
		return found, nil
	} else if err != nil {
		return nil, err
	}
	return found, json.Unmarshal(facts, found)
}

// PrepareTypes makes enums, domains without their constraints, composites and ranges.
// It installs an extension if it may; if not, the columns of that extension's types are text.
func (p *Engine) PrepareTypes(ctx context.Context, d engine.Design) (mustCommit bool, err error) {
	if !d.From(sqldb.Postgres) {
		return false, nil
	}
	oids := map[string]uint32{}
	for i := range d.Types {
		t := &d.Types[i]
		found, err := p.lookUpType(ctx, d, t)
		if err != nil {
			return false, err
		}
		switch {
		case t.Extension != "" && found.OID == 0 && !d.SameDatabase:
			if err = p.try(ctx, "CREATE EXTENSION IF NOT EXISTS "+quote(t.Extension)); sqldb.FromServer(err) {
				err = nil
			}
		case t.Extension != "", t.Kind == schema.Other, found.OID != 0 && !found.madeByCDC() && (d.SameDatabase || !found.IsEnum):
		case t.Kind == schema.Enum && found.IsEnum:
			mustCommit = mustCommit || !isSubsequence(t.Labels, found.Labels)
			err = p.updateEnum(ctx, d, t, found)
		case found.OID == 0 || found.madeByCDC():
			err = p.makeType(ctx, d, t, found, oidsUnder(t, oids))
		}
		before := found.OID
		if err == nil {
			found, err = p.lookUpType(ctx, d, t)
		}
		if err != nil {
			return false, fmt.Errorf("cannot make the type %s.%s: %w", t.Schema, t.Name, err)
		}
		mustCommit = mustCommit || before != 0 && before != found.OID
		oids[t.Schema+"."+t.Name] = found.OID
	}
	return mustCommit, nil
}

// oidsUnder lists the destination's OIDs of the named types that t is made of.
func oidsUnder(t *schema.UserType, oids map[string]uint32) string {
	var used []uint32
	for _, field := range append([]schema.Field{{Type: t.Over}}, t.Fields...) {
		if parts := userType.FindStringSubmatch(field.Type); parts != nil {
			used = append(used, oids[unquote(parts[1])+"."+unquote(parts[2])])
		}
	}
	return fmt.Sprint(used)
}

// enumComment names the source's own type, so that a label is renamed only at the word of the source that the enum was made for.
func enumComment(d engine.Design, t *schema.UserType) string {
	return fmt.Sprintf("%s%s/%d", madeByCDC, d.Source.ID, t.TypeID)
}

// makeType makes a type, unless the one that is there was made by the same statement from the same types.
func (p *Engine) makeType(ctx context.Context, d engine.Design, t *schema.UserType, found *namedType, usedTypes string) error {
	create, err := p.spellCreate(ctx, d, t, found.quoted)
	if err != nil || create == "" {
		return err
	}
	comment := fmt.Sprintf("%s%x", madeByCDC, xxhash.Sum64String(create+usedTypes))
	if t.Kind == schema.Enum {
		comment = enumComment(d, t)
	} else if comment == found.Comment {
		return nil
	}
	var hasSchema bool
	if err := p.conn.QueryRowContext(ctx, "SELECT pg_catalog.to_regnamespace($1::text) IS NOT NULL", quote(found.schema)).Scan(&hasSchema); err != nil {
		return err
	}
	if !hasSchema {
		create = "CREATE SCHEMA " + quote(found.schema) + "; " + create
	}
	if found.OID != 0 {
		create = fmt.Sprintf("ALTER TYPE %s RENAME TO %s; %s", found.quoted, quote(fmt.Sprintf("%.10s%s%d", t.Name, asideInfix, found.OID)), create)
		if err := p.forgetPrepared(ctx); err != nil {
			return err
		}
	}
	return p.Exec(ctx, create+"; COMMENT ON TYPE "+found.quoted+" IS "+literal(comment))
}

// spellCreate returns nothing for a type that stands on one that the destination lacks.
func (p *Engine) spellCreate(ctx context.Context, d engine.Design, t *schema.UserType, quoted string) (string, error) {
	switch t.Kind {
	case schema.Enum:
		return "CREATE TYPE " + quoted + " AS ENUM (" + engine.Joined(t.Labels, ", ", literal) + ")", nil
	case schema.Composite:
		var fields []string
		for _, field := range t.Fields {
			fieldType, err := p.findType(ctx, d, field.Type)
			if err != nil || fieldType == "" {
				return "", err
			}
			fields = append(fields, quote(field.Name)+" "+fieldType)
		}
		return "CREATE TYPE " + quoted + " AS (" + strings.Join(fields, ", ") + ")", nil
	}
	over, err := p.findType(ctx, d, t.Over)
	switch {
	case err != nil || over == "":
		return "", err
	case t.Kind == schema.Domain:
		return "CREATE DOMAIN " + quoted + " AS " + over, nil
	case t.Kind == schema.Range:
		return "CREATE TYPE " + quoted + " AS RANGE (subtype = " + over + ")", nil
	}
	return "", nil
}

func (p *Engine) updateEnum(ctx context.Context, d engine.Design, t *schema.UserType, found *namedType) error {
	alter := "ALTER TYPE " + found.quoted
	var statements []string
	switch {
	case isSubsequence(t.Labels, found.Labels):
	case d.CopyFollows && found.Comment == enumComment(d, t) && onlyRenames(found.Labels, t.Labels):
		for i, label := range t.Labels {
			if label != found.Labels[i] {
				statements = append(statements, alter+" RENAME VALUE "+literal(found.Labels[i])+" TO "+literal(label))
			}
		}
	case isSubsequence(found.Labels, t.Labels) || !found.madeByCDC():
		place := ""
		for _, label := range slices.Backward(t.Labels) {
			if !slices.Contains(found.Labels, label) {
				statements = append(statements, alter+" ADD VALUE "+literal(label)+place)
			}
			place = " BEFORE " + literal(label)
		}
	default:
		return p.makeType(ctx, d, t, found, "")
	}
	return p.Exec(ctx, strings.Join(statements, "; "))
}

// isSubsequence reports whether whole has all of part, in the same order.
func isSubsequence(part, whole []string) bool {
	for _, label := range whole {
		if len(part) > 0 && part[0] == label {
			part = part[1:]
		}
	}
	return len(part) == 0
}

func onlyRenames(old, labels []string) bool {
	if len(old) != len(labels) {
		return false
	}
	for i, label := range labels {
		if label != old[i] && slices.Contains(old, label) {
			return false
		}
	}
	return true
}

func (p *Engine) AddLabel(ctx context.Context, c *engine.Column, label string) error {
	return p.Exec(ctx, "ALTER TYPE "+c.Enum+" ADD VALUE IF NOT EXISTS "+literal(label))
}

// dropTypesSetAside drops those that nothing uses any more, the newest first, since it may stand on an older one.
func (p *Engine) dropTypesSetAside(ctx context.Context) error {
	var name string
	var names []string
	err := p.db.Each(ctx, `SELECT oid::regtype::text FROM pg_catalog.pg_type WHERE typname ~ $1 AND starts_with(pg_catalog.obj_description(oid, 'pg_type'), $2) ORDER BY oid DESC`,
		[]any{asideInfix + `\d+$`, madeByCDC}, []any{&name}, func() { names = append(names, name) })
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := p.try(ctx, "DROP TYPE "+name); err != nil && !sqldb.FromServer(err) {
			return err
		}
	}
	return nil
}
