package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cdc/internal/capture"
	"cdc/internal/fault"
)

// compareTable is one attempt at a table. It returns a result even with an error.
func (r *run) compareTable(ctx context.Context, table capture.Covered, state *tableState) (*tableResult, error) {
	result := &tableResult{Schema: table.Schema, Table: table.Table, MissingColumns: []string{}}
	state.attempts++
	r.follower.beginTable()
	r.current = nameOf(table)
	r.currentRows.Store(0)
	p, err := r.describe(ctx, table)
	if err != nil {
		return result, err
	}
	if err := r.awaitShape(ctx, p, state); err != nil {
		return result, err
	}

	c := &comparison{pair: p, follower: r.follower, output: r.output, result: result}
	c.confirmShape = func(ctx context.Context) error { return r.confirmShape(ctx, p) }
	if r.repairs {
		c.repair = &repair{wholeTable: p.lacking != nil}
	}
	if p.hasRowsToCompare() {
		if err := r.compareRows(ctx, c); err != nil {
			return result, err
		}
	}
	if p.lacking != nil {
		if result.MissingTable = p.tables[copySide] == nil; !result.MissingTable {
			result.MissingColumns = p.lacking
		}
		if err := r.output.lacking(result, p.lacking); err != nil {
			return result, err
		}
	}
	if c.repair == nil || result.differences() == 0 {
		return result, nil
	}
	if err := c.repair.request(r.capture, table); err != nil {
		// The table has been compared all the same.
		r.repairFailures = append(r.repairFailures, inTable(nameOf(table), fmt.Errorf("not repaired: %w", err)))
		return result, nil
	}
	r.repairsAsked++
	return result, nil
}

func (r *run) describe(ctx context.Context, table capture.Covered) (*pair, error) {
	if table.LeftOut != "" {
		return nil, fault.New(fault.Usage, "the capture does not follow it: %s", table.LeftOut).Hint("to compare only the others, name them with --table")
	}
	if err := r.connect(ctx); err != nil {
		return nil, err
	}
	p, err := r.link.describePair(ctx, table)
	if err != nil {
		return nil, err
	}
	if err := r.link.checkApart(p); err != nil {
		return nil, err
	}
	if err := r.link.checkVisible(ctx, p); err != nil {
		return nil, err
	}
	return p, r.link.checkUnmerged(ctx, p, r.covered)
}

// awaitShape gives a table, a column or a copy that is on its way the time to arrive. It returns errAltered if that changed the pair.
func (r *run) awaitShape(ctx context.Context, p *pair, state *tableState) error {
	if state.waitedAt == p.shape() || p.lacking == nil && !r.follower.isFarBehind(p.covered) {
		return nil
	}
	caughtUp, err := r.follower.catchUp(ctx, p.question(nil))
	if !caughtUp {
		return err
	}
	state.waitedAt = p.shape()
	return r.confirmShape(ctx, p)
}

func (r *run) compareRows(ctx context.Context, c *comparison) error {
	p := c.pair
	defer showProgress(r.current.String(), &r.currentRows, p.tables[sourceSide].Rows)()
	err := p.open(ctx, r.link)
	if err == nil {
		err = c.run(ctx, &r.currentRows)
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, errAltered) {
		return err
	}
	// A statement fails in many ways when its table is altered. One side's failure also cuts off the other's connection.
	r.disconnect()
	if r.connect(ctx) == nil && errors.Is(r.confirmShape(ctx, p), errAltered) {
		return errAltered
	}
	return err
}

// confirmShape returns errAltered if the table, its copy or what the capture sends of it is no longer as the pair has it.
func (r *run) confirmShape(ctx context.Context, p *pair) error {
	covered := p.covered
	if r.follower.mayMove() { // else the copy has what was covered at the start
		all, err := r.unmaskedCoverage(ctx)
		if err != nil {
			return err
		}
		place := slices.IndexFunc(all, func(table capture.Covered) bool { return nameOf(table) == nameOf(covered) })
		if place < 0 || all[place].LeftOut != "" {
			return errAltered
		}
		covered = all[place]
	}
	now, err := r.link.describePair(ctx, covered)
	if err == nil && now.shape() != p.shape() {
		return errAltered
	}
	return err
}
