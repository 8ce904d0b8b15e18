package manager

import (
	"context"
	"net/http"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// A drainingServer ends each connection after its answer, once stopping is done. The API server keeps its connections to
// a pod that has left the Service, and refuses a job if one is closed just as it sends the review.
type drainingServer struct {
	webhook.Server
	stopping <-chan struct{}
}

func (s drainingServer) Register(path string, hook http.Handler) {
	s.Server.Register(path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-s.stopping:
			w.Header().Set("Connection", "close")
		default:
		}
		hook.ServeHTTP(w, r)
	}))
}

// afterDrain returns a context that ends DrainTime after ctx.
func (o Options) afterDrain(ctx context.Context) (context.Context, context.CancelFunc) {
	drained, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(o.DrainTime, cancel) })
	return drained, cancel
}
