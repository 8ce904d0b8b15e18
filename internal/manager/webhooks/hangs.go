package webhooks

import (
	"context"
	"fmt"

	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/jobs"
)

func checkHangTimeout(_ context.Context, r *review) error {
	if _, err := config.HangTimeout(r.object.GetAnnotations()[jobs.HangAnnotation]); err != nil {
		return refusal(fmt.Sprintf("invalid annotation %s: %v; want %s", jobs.HangAnnotation, err, config.HangForm))
	}
	return nil
}
