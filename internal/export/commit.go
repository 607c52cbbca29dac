package export

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"cdc/internal/console"
	"cdc/internal/export/internal/store"
	"cdc/internal/fault"
)

// atOnce is how many syncs or requests wait together. Of the files, only mostEncoders are compressed at a time.
const (
	atOnce       = 16
	mostEncoders = 4
)

// takeOverTries allows for two late writes: a killed run's, and that of the run after it, killed too.
const takeOverTries = 3

// Commit makes all that was stored durable, and shows it to readers. The package's comment has the steps.
func (l *Lake) Commit(ctx context.Context) error {
	if l.failure == nil && !l.changedAt.IsZero() {
		l.failure = l.commit(ctx)
	}
	return l.failure
}

func (l *Lake) commit(ctx context.Context) error {
	l.dropNeedlessFiles()
	if err := l.retry(ctx, func() error { return l.stage(ctx) }); err != nil {
		return err
	}
	l.state.Moves, l.state.DeltaCommits = nil, nil
	rows := 0
	for _, f := range l.files {
		l.state.Moves = append(l.state.Moves, move{f.staged, f.part.Folder, f.name()})
		rows += f.written
	}
	if l.state.Delta {
		if err := l.retry(ctx, func() error { return l.passCheckpoints(ctx) }); err != nil {
			return err
		}
		l.state.DeltaCommits = l.planDeltaCommits()
	}
	if err := l.saveState(ctx); err != nil {
		return err
	}
	if err := l.publish(ctx, l.state.Moves); err != nil {
		return err
	}
	console.Debug(fmt.Sprintf("committed %d rows in %d files", rows, len(l.files)))
	for _, t := range l.state.Tables {
		t.file = nil
	}
	l.files, l.waiting, l.writers, l.hasFullFile, l.changedAt = nil, 0, 0, false, time.Time{}
	l.publishedParts = l.state.LastPart
	l.commits++
	return nil
}

// dropNeedlessFiles leaves out a file that was started for a row that did not fit. Only a new part needs an empty one.
func (l *Lake) dropNeedlessFiles() {
	l.files = slices.DeleteFunc(l.files, func(f *file) bool { return f.written+f.rows.Len() == 0 && f.part.Number <= l.publishedParts })
}

func (l *Lake) stage(ctx context.Context) error {
	encoders := make(chan struct{}, min(mostEncoders, runtime.GOMAXPROCS(0)))
	err := each(ctx, l.files, func(ctx context.Context, f *file) error {
		encoders <- struct{}{}
		err := f.encode(l.store)
		<-encoders
		if err != nil {
			return err
		}
		return f.finish(ctx)
	})
	if err != nil {
		return err
	}
	return l.store.Sync(store.Staging)
}

// each does some work for all items, several at a time, and stops at the first failure.
func each[T any](ctx context.Context, items []T, work func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, item := range items {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return work(ctx, item)
		})
	}
	return group.Wait()
}

func (l *Lake) saveState(ctx context.Context) error {
	l.state.Revision = rand.Text()
	content, err := json.Marshal(l.state)
	if err != nil {
		return err
	}
	var version string
	err = l.retry(ctx, func() (err error) {
		if l.version == "" {
			version, err = l.store.Create(ctx, stateFile, content)
		} else {
			version, err = l.store.Replace(ctx, stateFile, content, l.version)
		}
		return err
	})
	if errors.Is(err, store.ErrTaken) {
		return fault.New(fault.Busy, "another cdc has begun to write to %s", l.store.Root()).Hint("give each capture a --to of its own")
	}
	l.version = version
	return err
}

// publish does what the stored state says is left to do. Of its moves, it makes only those that are given.
func (l *Lake) publish(ctx context.Context, moves []move) error {
	folders := []string{""}
	for _, m := range l.state.Moves {
		folders = append(folders, m.Folder)
	}
	slices.Sort(folders)
	logs := slices.Clone(l.state.DeltaCommits)
	return l.retry(ctx, func() error {
		if err := each(ctx, groupByFolder(moves), l.moveInOrder); err != nil {
			return err
		}
		err := each(ctx, slices.Compact(slices.Clone(folders)), func(_ context.Context, folder string) error {
			if err := l.store.Sync(folder); !errors.Is(err, fs.ErrNotExist) { // its owner may have removed it since an earlier run
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
		if err := each(ctx, logs, l.appendToDeltaLog); err != nil {
			return err
		}
		return l.saveLayout(ctx)
	})
}

func groupByFolder(moves []move) (groups [][]move) {
	places := map[string]int{}
	for _, m := range moves {
		if _, known := places[m.Folder]; !known {
			places[m.Folder], groups = len(groups), append(groups, nil)
		}
		groups[places[m.Folder]] = append(groups[places[m.Folder]], m)
	}
	return groups
}

// moveInOrder lets no reader of a folder see later rows without the earlier ones.
func (l *Lake) moveInOrder(ctx context.Context, moves []move) error {
	for _, m := range moves {
		if err := l.store.Move(ctx, m.Staged, m.Folder+"/"+m.Name); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lake) saveLayout(ctx context.Context) error {
	if !l.layoutChanged {
		return nil
	}
	content, err := json.Marshal(l.state.layout)
	if err == nil {
		_, err = l.store.Replace(ctx, tablesFile, content, "")
	}
	l.layoutChanged = err != nil
	return err
}

// takeOver loads the state and stores it again, which shuts out any earlier writer. It returns the files that such writers have staged.
// The last write of one that was killed can arrive between the two, and is then a commit like any other.
//
// The files are listed before the state is stored. Afterwards a later writer may already have taken over,
// and to remove what that one has staged would lose the rows of its commit.
func (l *Lake) takeOver(ctx context.Context) (staged []string, err error) {
	for range takeOverTries {
		err = l.retry(ctx, func() (err error) {
			if err = l.load(ctx); err == nil {
				staged, err = l.store.List(ctx, store.Staging)
			}
			return err
		})
		if err == nil {
			err = l.saveState(ctx)
		}
		if fault.StatusOf(err) != fault.Busy {
			break
		}
	}
	return staged, err
}

// recover finishes the last commit, and removes the staged files of one that never happened.
func (l *Lake) recover(ctx context.Context, staged []string) error {
	l.layoutChanged, l.publishedParts = true, l.state.LastPart
	unmoved := slices.DeleteFunc(slices.Clone(l.state.Moves), func(m move) bool { return !slices.Contains(staged, m.Staged) })
	if err := l.publish(ctx, unmoved); err != nil {
		return err
	}
	return l.retry(ctx, func() error {
		return each(ctx, staged, func(ctx context.Context, name string) error { return l.store.Remove(ctx, store.Staging+"/"+name) })
	})
}
