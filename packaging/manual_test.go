// Package packaging_test checks what the packages install beside the binary.
package packaging_test

import (
	"testing"

	"cdc/internal/cdctest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

func TestScripts(t *testing.T) { cdctest.Scripts(t, "testdata") }
