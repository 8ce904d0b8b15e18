package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRunRetention(t *testing.T) {
	for text, want := range map[string]time.Duration{"30d": defaultRetention, " 30 Days\n": defaultRetention, "12H": 12 * time.Hour, "90 MIN": 90 * time.Minute, " ": 0} {
		got, err := retention(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for text, want := range map[string]string{"30": "no unit", "0": "at once or never", "never": "for ever", "6M": "months or minutes", "30s": "out of range", "9999d": "out of range"} {
		_, err := retention(text)
		assert.ErrorContains(t, err, want, text)
	}
}
