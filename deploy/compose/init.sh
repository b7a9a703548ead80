#!/bin/sh
# Writes the secrets that compose.yaml needs, and keeps any that exist.
set -eu
authority_url=${1:?usage: deploy/compose/init.sh AUTHORITY_URL}
cd "$(dirname "$0")/../.."
umask 077

touch .env
keep() { grep -q "^$1=" .env || printf "\n%s='%s'" "$1" "$2" >>.env; }
keep AUTHORITY_URL "$authority_url"
for name in POSTGRES_PASSWORD NATS_PASSWORD NATS_ROUTE_PASSWORD API_KEY AUTHORITY_TOKEN; do
	keep "$name" "$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done

keyset=deploy/compose/secrets/keyset.json
if [ ! -s "$keyset" ]; then
	mkdir -p "$(dirname "$keyset")"
	docker build --tag synchint .
	docker run --rm synchint keygen >"$keyset"
	chmod 644 "$keyset" # for the container's user; the folder keeps other users out
fi
echo "Secrets are in .env and $keyset. Back up the keyset: enrolled tokens cannot be read without it."
