package kube

import "golang.org/x/sync/errgroup"

// MaxConcurrent bounds the requests that one task has under way.
const MaxConcurrent = 8

// InParallel does something for each item, and returns the first error.
func InParallel[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(MaxConcurrent)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
