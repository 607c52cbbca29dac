// Package packaging_test checks the man page and completions that the packages install.
package packaging_test

import (
	"testing"

	"cdc/internal/cdctest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

func TestScripts(t *testing.T) { cdctest.Scripts(t, "testdata") }
