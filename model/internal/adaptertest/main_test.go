package adaptertest

import (
	"os"
	"testing"

	"github.com/sayso/sayso/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
