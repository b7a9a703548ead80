# Every replica's configuration. compose.yaml sets the variables; the fault harness runs this same
# file, with `delivery` and `slots` appended.
database_url: ${DATABASE_URL}
keyset_file: ${KEYSET_FILE}

nats:
  url: ${NATS_URL}
  user: synchint
  password: ${NATS_PASSWORD}
  replicas: 3

http:
  listen: ${HTTP_LISTEN}
  api_keys:
    - key: ${API_KEY}

authority:
  url: ${AUTHORITY_URL}
  token: ${AUTHORITY_TOKEN}

# With no slots, no push is sent. Add one for each app, and its key file under `secrets`
# in compose.yaml:
#
# slots:
#   ios: {provider: apns, topic: com.example.notes, environment: production, key_file: /run/secrets/apns, key_id: K, team_id: T}
#   android: {provider: fcm, credentials_file: /run/secrets/fcm}
#   expo: {provider: expo}
