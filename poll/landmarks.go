package poll

import (
	"bytes"
	"context"
	"slices"

	"cdc/codec"
	"cdc/internal/scan"
)

// landmarksKept is how many of the last rows delivered are remembered.
const landmarksKept = 64

func (l landmark) matches(fingerprint uint64) bool {
	return l.Fingerprint == 0 || l.Fingerprint == fingerprint
}

// landmarkOf returns the index of the landmark with the row's key, or -1.
func (s *state) landmarkOf(shape *shape, row scan.Row) int {
	order := shape.rows.ByCursor
	return slices.IndexFunc(s.Landmarks, func(mark landmark) bool {
		for i := range order {
			if shape.rows.IsKey(order[i].Index) && !bytes.Equal(mark.At[i], row[order[i].SortIndex].Text) {
				return false
			}
		}
		return true
	})
}

// addLandmark makes the row the newest landmark, in place of its own earlier one or else of the oldest.
func (s *state) addLandmark(shape *shape, row scan.Row, fingerprint uint64) {
	if i := s.landmarkOf(shape, row); i >= 0 {
		s.Landmarks = slices.Delete(s.Landmarks, i, i+1)
	} else if len(s.Landmarks) == landmarksKept {
		s.Landmarks = slices.Delete(s.Landmarks, 0, 1)
	}
	s.Landmarks = append(s.Landmarks, landmark{row.PositionIn(shape.rows.ByCursor), fingerprint})
}

// renewLandmark keeps a landmark as its row was last delivered.
func (s *state) renewLandmark(shape *shape, row scan.Row, fingerprint uint64) {
	switch i := s.landmarkOf(shape, row); {
	case i < 0:
	case row[shape.cursor().SortIndex].State == codec.Present:
		s.Landmarks[i] = landmark{row.PositionIn(shape.rows.ByCursor), fingerprint}
	default:
		s.Landmarks = slices.Delete(s.Landmarks, i, i+1)
	}
}

// takeLandmarks takes the rows just below a head that was not reached by reading.
// It changes nothing if it fails, and may safely come before the head is moved there.
func takeLandmarks(ctx context.Context, s *sender, head scan.Position) error {
	rows, state := s.shape.rows, s.state
	if head == nil {
		state.Landmarks, state.Shown = nil, nil
		return nil
	}
	newest, err := rows.Peek(ctx, scan.Query{Order: rows.ByCursor, Through: head, Descending: true, Limit: landmarksKept})
	if err != nil {
		return err
	}
	state.Landmarks, state.Shown = nil, nil
	for i := newest.Len() - 1; i >= 0; i-- {
		state.addLandmark(s.shape, newest.Row(i), s.fingerprint(newest.Row(i)))
	}
	if newest.Len() > 0 {
		state.Shown = s.shape.shownPosition(newest.Row(0))
	}
	return nil
}
