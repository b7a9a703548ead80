package synchint_test

import (
	"testing"

	"github.com/synchint/synchint/internal/localpg/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }
