package main

import (
	"fmt"

	"github.com/nats-io/nkeys"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/config"
)

type keygenCmd struct {
	VAPID  bool `name:"vapid" xor:"kind" help:"Print a Web Push key for vapid_key_file, and its public key on standard error."`
	Issuer bool `xor:"kind" help:"Print a seed for edge.issuer_seed_file, and its public key on standard error."`
}

func (c keygenCmd) Run(env *environment) error {
	generate, publicName := generateKeyset, ""
	switch {
	case c.VAPID:
		generate, publicName = config.GenerateVAPIDKey, "applicationServerKey for browsers"
	case c.Issuer:
		generate, publicName = generateIssuer, "issuer for the NATS server's auth_callout"
	}
	secret, public, err := generate()
	if err != nil {
		return err
	}
	if public != "" {
		fmt.Fprintf(env.stderr, "%s: %s\n", publicName, public)
	}
	_, err = env.stdout.Write(secret)
	return err
}

func generateKeyset() (secret []byte, public string, err error) {
	keyset, err := devices.GenerateKeyset()
	if err != nil {
		return nil, "", err
	}
	secret, err = keyset.Export()
	return secret, "", err
}

func generateIssuer() (secret []byte, public string, err error) {
	issuer, err := nkeys.CreateAccount()
	if err != nil {
		return nil, "", err
	}
	if secret, err = issuer.Seed(); err != nil {
		return nil, "", err
	}
	public, err = issuer.PublicKey()
	return fmt.Appendf(nil, "%s\n", secret), public, err
}
