package standin

import (
	"context"
	"errors"
	"fmt"
	"os"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (a *Application) issueToken(ctx context.Context, bound *authenticationv1.BoundObjectReference) (string, error) {
	const month = 30 * 24 * 60 * 60
	token, err := a.Model.controller.kube.CoreV1().ServiceAccounts(a.Model.Name).CreateToken(ctx, a.Name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(month)), BoundObjectRef: bound},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return token.Status.Token, nil
}

// RotateToken replaces the token in every pod, as the kubelet does. The token
// from the call before this one stops working, as if it had expired.
func (a *Application) RotateToken(ctx context.Context) error {
	secrets := a.Model.controller.kube.CoreV1().Secrets(a.Model.Name)
	anchor, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "token-anchor-"}}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("cannot rotate the token of %s: %w", a.Name, err)
	}
	token, err := a.issueToken(ctx, &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: anchor.Name})
	if err != nil {
		return fmt.Errorf("cannot rotate the token of %s: %w", a.Name, err)
	}
	a.mu.Lock()
	previous := a.tokenAnchor
	a.token, a.tokenAnchor = token, anchor.Name
	for _, u := range a.units {
		path := u.Root + accountDir + "/token"
		err = errors.Join(err, os.WriteFile(path+".new", []byte(token), 0o644), os.Rename(path+".new", path))
	}
	a.mu.Unlock()
	if err == nil && previous != "" {
		err = secrets.Delete(ctx, previous, metav1.DeleteOptions{})
	}
	return err
}
