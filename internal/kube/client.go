// Package kube reads, compares and writes Kubernetes objects. It knows nothing
// of Juju.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	readTimeout = 10 * time.Second
	// A write may wait for a webhook's own 10 seconds, and CRDs are slow to apply.
	writeTimeout = 30 * time.Second
)

// retryDelays cover a brief outage, and rights that Juju granted a moment ago.
var retryDelays = []time.Duration{100 * time.Millisecond, 500 * time.Millisecond, 1500 * time.Millisecond}

// A Client talks to one API server.
type Client struct {
	config *rest.Config
	rest   *rest.RESTClient
	// BeforeWrite, if set, is called before each attempt at a write that is no dry run, and
	// its error cancels the write.
	BeforeWrite func(context.Context) error

	versionRead singleflight.Group
	minor       int
}

// Connect uses the kubeconfig file if one is named, and otherwise the pod's
// service account. It sends no request.
func Connect(kubeconfig string) (*Client, error) {
	config, err := loadConfig(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("cannot find the Kubernetes API: %w", err)
	}
	return NewClient(config)
}

// NewClient is Connect for a configuration that is loaded.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	// The scheme only has to decode the Status that comes with an error.
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.QPS = -1
	config.UserAgent = FieldManager
	config.WarningHandler = rest.NoWarnings{}
	config.DisableCompression = true
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("cannot set up a Kubernetes client: %w", err)
	}
	return &Client{config: config, rest: client}, nil
}

func loadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig != "" {
		rules := &clientcmd.ClientConfigLoadingRules{Precedence: strings.Split(kubeconfig, ":")}
		return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, err
	}
	// A model's http_proxy is for the outside world, not for its own cluster.
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return config, nil
}

// A request is one call to the API.
type request struct {
	// action words the request for an error: "apply Secret a/b".
	action       string
	method, path string
	query        url.Values
	accept       string
	contentType  string
	// body is sent as JSON, unless it is bytes already.
	body any
}

// do sends the request, and again if the failure may pass at once.
func (c *Client) do(ctx context.Context, r request) ([]byte, error) {
	for attempt := 0; ; attempt++ {
		if c.BeforeWrite != nil && r.method != http.MethodGet && !r.query.Has("dryRun") {
			if err := c.BeforeWrite(ctx); err != nil {
				return nil, err
			}
		}
		body, err := c.send(ctx, r)
		if err == nil {
			return body, nil
		}
		if attempt == len(retryDelays) || !worthRetrying(err) || Sleep(ctx, retryDelays[attempt]) != nil {
			return nil, fmt.Errorf("cannot %s: %w", r.action, err)
		}
	}
}

func (c *Client) send(ctx context.Context, r request) ([]byte, error) {
	timeout := writeTimeout
	if r.method == http.MethodGet {
		timeout = readTimeout
	}
	if own, err := time.ParseDuration(r.query.Get("timeout")); err == nil {
		timeout = own
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	call := c.rest.Verb(r.method).AbsPath(r.path).MaxRetries(2)
	for name := range r.query {
		call.Param(name, r.query.Get(name))
	}
	if r.accept != "" {
		call.SetHeader("Accept", r.accept)
	}
	if r.body != nil {
		body, encoded := r.body.([]byte)
		if !encoded {
			var err error
			if body, err = json.Marshal(r.body); err != nil {
				return nil, err
			}
		}
		call.SetHeader("Content-Type", cmp.Or(r.contentType, acceptJSON)).Body(body)
	}
	result := call.Do(ctx)
	body, _ := result.Raw()
	return body, result.Error()
}

func worthRetrying(err error) bool {
	if errors.Is(err, context.DeadlineExceeded) || IsWebhookFailure(err) || IsMalformed(err) {
		return false
	}
	return IsUnavailable(err) || IsUnauthorized(err)
}

// IsUnavailable reports whether the API server is down, slow or overloaded.
func IsUnavailable(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := status.Status().Code
		return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests
	}
	_, transport := errors.AsType[*url.Error](err)
	return transport || errors.Is(err, context.DeadlineExceeded) ||
		err != nil && strings.Contains(err.Error(), "reading response body")
}

// IsUnauthorized reports whether the client lacks the rights for a request, as
// opposed to an admission plugin having forbidden it.
func IsUnauthorized(err error) bool {
	return apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) && strings.Contains(strings.ToLower(err.Error()), `forbidden: user "`)
}

// IsPolicyRefusal reports whether an admission policy, a webhook or a quota
// turned a request down, as opposed to the request being invalid.
func IsPolicyRefusal(err error) bool {
	return err != nil && ContainsAny(err.Error(), "denied request", "denied the request", "exceeded quota", "failed quota", "unknown for quota", "violates PodSecurity")
}

// ContainsAny reports whether a message has any of the parts. Kubernetes tells many causes apart only in words.
func ContainsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// IsMalformed reports whether an apply failed because its manifest does not fit the kind.
func IsMalformed(err error) bool {
	return err != nil && strings.Contains(err.Error(), "failed to create typed patch object")
}

// IsWebhookFailure reports whether the API server could not call a webhook.
func IsWebhookFailure(err error) bool {
	return err != nil && strings.Contains(err.Error(), "failed calling webhook")
}

// MinorVersion returns 34 for Kubernetes 1.34. Callers share one request, and
// then its answer. Going first, it opens the one connection that later requests share.
func (c *Client) MinorVersion(ctx context.Context) (int, error) {
	minor, err, _ := c.versionRead.Do("", func() (any, error) {
		var err error
		if c.minor == 0 {
			c.minor, err = c.readMinorVersion(ctx)
		}
		return c.minor, err
	})
	return minor.(int), err
}

func (c *Client) readMinorVersion(ctx context.Context) (int, error) {
	body, err := c.do(ctx, request{action: "read the cluster's version", method: http.MethodGet, path: "/version"})
	if err != nil {
		return 0, err
	}
	var version struct{ Minor string }
	if err := json.Unmarshal(body, &version); err != nil {
		return 0, fmt.Errorf("cannot parse the cluster's version: %w", err)
	}
	// Managed clusters say "30+".
	return strconv.Atoi(strings.TrimRight(version.Minor, "+"))
}

// Retry repeats try for at most patience, while it fails with an error that
// retriable accepts. It returns the last error.
func Retry(ctx context.Context, patience time.Duration, retriable func(error) bool, try func() error) (err error) {
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		err = try()
		return err == nil || !retriable(err), nil
	})
	return err
}

// Sleep waits for the duration or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Earlier takes a zero time for never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
