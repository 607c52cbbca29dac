package poll

import (
	"strings"

	"cdc/internal/sqldb"
)

// matchStates finds each table's state: in a mirror by identity where there is one, and else by name.
func (r *roster) matchStates(looks []*look) []*state {
	byIdentity, byName := map[string]*state{}, map[sqldb.Name]*state{}
	for _, s := range r.store.states {
		byName[s.name()] = s
		if r.env.rules.mirror && s.Look != nil && s.Look.Description.Identity != "" {
			byIdentity[s.Look.Description.Identity] = s
		}
	}
	states, taken := make([]*state, len(looks)), map[*state]bool{}
	for i, one := range looks {
		states[i] = byIdentity[one.identity()]
		taken[states[i]] = true
	}
	for i, one := range looks {
		if named := r.stateNamed(byName, one.table); states[i] == nil && !taken[named] {
			states[i], taken[named] = named, named != nil
		}
	}
	return states
}

// match pairs each look with its follower, which is new if the table has none in this attempt.
func (r *roster) match(looks []*look) []*entry {
	states := r.matchStates(looks)
	ofState, waiting := map[*state]*follower{}, map[sqldb.Name]*follower{}
	for _, f := range r.followers {
		ofState[f.state] = f
		if f.isNew() {
			waiting[f.name] = f
		}
	}
	entries := make([]*entry, len(looks))
	for i, one := range looks {
		f := ofState[states[i]]
		if states[i] == nil {
			f = waiting[nameOf(one.table)]
		}
		if f == nil {
			f = r.newFollower(states[i], nameOf(one.table))
		}
		entries[i] = &entry{look: one, follower: f}
	}
	return entries
}

func (r *roster) stateNamed(byName map[sqldb.Name]*state, table *sqldb.Table) *state {
	if !r.env.rules.many && len(r.store.states) > 0 {
		return r.store.states[0]
	}
	// A state of format version 1 has its table's name only in its basis.
	unnamed := byName[sqldb.Name{}]
	if unnamed != nil && strings.HasPrefix(unnamed.Basis, r.env.session.DB.Driver.Quote(table.Schema, table.Name)+" ") {
		return unnamed
	}
	return byName[nameOf(table)]
}

func (r *roster) newFollower(stored *state, name sqldb.Name) *follower {
	f := &follower{env: r.env, name: name, state: stored, memory: &memory{}}
	if stored == nil {
		f.state = &state{}
	} else if known := r.memories[name]; known != nil {
		f.memory = known
		f.memory.pace.mark = "" // it means something only to the session that read it
	}
	return f
}
