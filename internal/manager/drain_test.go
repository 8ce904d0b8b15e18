package manager

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func TestAStoppingManagerAnswersAndEndsTheConnection(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	drained, cancel := Options{DrainTime: time.Hour}.afterDrain(ctx)
	defer cancel()
	hooks := drainingServer{webhook.NewServer(webhook.Options{}), ctx.Done()}
	hooks.Register("/review", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server := httptest.NewServer(hooks.WebhookMux())
	defer server.Close()
	endsConnection := func() bool {
		request, err := http.NewRequestWithContext(drained, http.MethodPost, server.URL+"/review", nil)
		require.NoError(t, err)
		response, err := server.Client().Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.Close
	}
	require.False(t, endsConnection())
	stop()
	require.True(t, endsConnection())
}
