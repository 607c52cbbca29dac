package main

import "testing"

// A bug is planted by its text, which a change to the product can take away.
func TestEveryBugCanStillBePlanted(t *testing.T) {
	for name, planted := range bugs {
		if _, _, err := planted.find(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
